// What a server does to Nodes, after pkg/etcd/member_controller.go, pkg/etcd/metadata_controller.go and
// pkg/cloudprovider/instances.go. Every server runs these, where k3s elects one.
package main

import (
	"log"
	"slices"
	"time"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
	memberFinalizer   = "wrangler.cattle.io/managed-etcd-controller"
	memberName        = "etcd.k3s.cattle.io/node-name"
	memberAddress     = "etcd.k3s.cattle.io/node-address"
	removeMember      = "etcd.k3s.cattle.io/remove"
	removedMember     = "etcd.k3s.cattle.io/removed-node-name"
	uninitialized     = "node.cloudprovider.kubernetes.io/uninitialized"
)

type controllers struct {
	api   client
	store datastore
}

func (c controllers) run() {
	for range time.Tick(time.Second / 2) {
		var nodes struct{ Items []node }
		if c.api.get("/api/v1/nodes", &nodes) != nil {
			continue
		}
		for _, listed := range nodes.Items {
			for _, sync := range []func(node) error{c.labelOwnNode, c.initialize, c.manageMember} {
				if err := sync(listed); err != nil {
					log.Printf("syncing %s: %v", listed.Metadata.Name, err)
				}
			}
		}
	}
}

func (c controllers) labelOwnNode(node node) error {
	metadata := node.Metadata
	hasMember := metadata.Labels[etcdLabel] != "" && metadata.Annotations[memberName] == c.store.member
	isLabelled := metadata.Labels[controlPlaneLabel] != "" && (hasMember || c.store.member == "")
	if metadata.Name != nodeName() || isLabelled {
		return nil
	}
	labels, annotations := object{controlPlaneLabel: "true"}, object{}
	if c.store.member != "" {
		labels[etcdLabel] = "true"
		annotations[memberName], annotations[memberAddress] = c.store.member, nodeIP()
	}
	return c.api.patchNode(node, object{"labels": labels, "annotations": annotations}, object{})
}

// initialize is the cloud controller, which acts once the agent has written its address on the Node.
func (c controllers) initialize(node node) error {
	isUninitialized := func(taint object) bool { return taint["key"] == uninitialized }
	if !slices.ContainsFunc(node.Spec.Taints, isUninitialized) || node.Metadata.Annotations["k3s.io/internal-ip"] == "" {
		return nil
	}
	spec := object{"taints": slices.DeleteFunc(slices.Clone(node.Spec.Taints), isUninitialized)}
	if node.Spec.ProviderID == "" {
		spec["providerID"] = "k3s://" + node.Metadata.Name
	}
	return c.api.patchNode(node, object{"labels": object{"node.kubernetes.io/instance-type": "k3s"}}, spec)
}

// manageMember follows the older releases, which spare a deleted Node's member only if both annotations say that it has
// been removed. Later releases ask for only one of them.
func (c controllers) manageMember(node node) error {
	if c.store.member == "" {
		return nil
	}
	metadata := node.Metadata
	name, removed := metadata.Annotations[memberName], metadata.Annotations[removedMember]
	isMember, isRemovalRequested := metadata.Labels[etcdLabel] != "", metadata.Annotations[removeMember] == "true"
	hasFinalizer := slices.Contains(metadata.Finalizers, memberFinalizer)
	switch {
	case metadata.DeletionTimestamp != "" && hasFinalizer:
		if isMember && !(isRemovalRequested && removed != "") {
			if err := c.store.removeMember(name); err != nil {
				return err
			}
		}
		others := slices.DeleteFunc(metadata.Finalizers, func(finalizer string) bool { return finalizer == memberFinalizer })
		return c.api.patchNode(node, object{"finalizers": others}, object{})
	case metadata.DeletionTimestamp == "" && !hasFinalizer:
		return c.api.patchNode(node, object{"finalizers": append(metadata.Finalizers, memberFinalizer)}, object{})
	case isMember && isRemovalRequested && removed == "":
		return c.store.removeMember(name)
	case isMember && isRemovalRequested && removed != name:
		return c.api.patchNode(node, object{"annotations": object{removeMember: "false", removedMember: nil}}, object{})
	}
	return nil
}
