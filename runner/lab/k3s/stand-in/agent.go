// `k3s agent`, and the same part of a server. After pkg/cli/agent/agent.go, pkg/agent/run.go, pkg/daemons/agent,
// pkg/agent/flannel/setup.go and pkg/nodeconfig.
package main

import (
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/k3s-io/k3s/pkg/cli/cmds"
	"github.com/k3s-io/k3s/pkg/configfilearg"
	"github.com/urfave/cli/v2"
)

const cniConfig = `{"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
	{"type": "flannel", "delegate": {"hairpinMode": true, "forceAddress": true, "isDefaultGateway": true}}]}`

func runAgent(*cli.Context) error {
	settings := &cmds.AgentConfig
	if settings.TokenFile != "" {
		settings.Token = readText(settings.TokenFile)
	}
	if settings.Token == "" || settings.ServerURL == "" {
		return errors.New("--token and --server are required")
	}
	runNode(must(url.Parse(settings.ServerURL)).Hostname(), settings.Token)
	reportReady()
	select {}
}

// runNode starts the kubelet, kube-proxy and Flannel, with the ranges that a server has at this moment.
func runNode(firstServer string, token string) {
	answer, servers := join(firstServer, token)
	config := answer.Config
	go balance(must(net.Listen("tcp", balancerAddress)), servers)
	controller := answer.Controller.save(dataPath("agent/client-k3s-controller"))
	controllerKubeconfig := writeKubeconfig(controller, balancerAddress, agentCAFile())
	runsFlannel := config.FlannelBackend != "none"
	if runsFlannel {
		writeFile("/etc/cni/net.d/10-flannel.conflist", []byte(cniConfig))
	}

	startKubelet(config, writeKubeconfig(answer.Kubelet.save(kubeletStem()), balancerAddress, agentCAFile()))
	api := newClient(balancerAddress, agentCAFile(), controller)
	annotateNode(api)
	start("kube-proxy", withExtraFlags([]string{
		"--cluster-cidr=" + strings.Join(config.ClusterCIDRs, ","),
		"--proxy-mode=iptables",
		"--hostname-override=" + nodeName(),
		"--kubeconfig=" + controllerKubeconfig,
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0s",
		"--conntrack-tcp-timeout-close-wait=0s",
	}, cmds.AgentConfig.ExtraKubeProxyArgs.Value())...)
	if runsFlannel {
		startFlannel(api, config, controllerKubeconfig)
	}
}

func startKubelet(config clusterConfig, kubeconfig string) {
	settings := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"clusterDNS": config.ClusterDNS, "clusterDomain": "cluster.local",
		"authentication": object{"x509": object{"clientCAFile": agentCAFile()}},
		// The rest is as the lab's other kubelets have it.
		"cgroupDriver": "cgroupfs", "failSwapOn": false, "protectKernelDefaults": true, "imageGCHighThresholdPercent": 100,
		"evictionHard": object{"nodefs.available": "0%", "imagefs.available": "0%"},
	}
	version := strings.Fields(string(must(exec.Command("kubelet", "--version").Output())))[1]
	start("kubelet", withExtraFlags([]string{
		"--version=" + version + "+k3s1",
		"--config=" + writeFile(dataPath("agent/etc/kubelet.conf"), must(json.Marshal(settings))),
		"--kubeconfig=" + kubeconfig,
		"--cloud-provider=external",
		"--hostname-override=" + nodeName(),
		"--node-ip=" + nodeIP(),
	}, cmds.AgentConfig.ExtraKubeletArgs.Value())...)
}

func annotateNode(api client) {
	var arguments []string
	for _, argument := range configfilearg.MustParse(os.Args[1:]) {
		arguments = append(arguments, strings.SplitN(argument, "=", 2)...)
	}
	for index := range len(arguments) - 1 {
		if slices.Contains([]string{"--token", "--datastore-endpoint"}, arguments[index]) {
			arguments[index+1] = "********"
		}
	}
	annotations := object{
		"k3s.io/hostname":    nodeName(),
		"k3s.io/internal-ip": nodeIP(),
		"k3s.io/node-args":   string(must(json.Marshal(arguments))),
	}
	retry("annotating the Node", time.Second/2, func() error {
		var own node
		if err := api.get("/api/v1/nodes/"+nodeName(), &own); err != nil {
			return err
		}
		return api.patchNode(own, object{"annotations": annotations}, object{})
	})
}

// startFlannel waits for the Node's podCIDR. flanneld exits if that is outside the range.
func startFlannel(api client, config clusterConfig, kubeconfig string) {
	retry("waiting for a podCIDR", time.Second/2, func() error {
		var own node
		if err := api.get("/api/v1/nodes/"+nodeName(), &own); err != nil || own.Spec.PodCIDR != "" {
			return err
		}
		return errors.New("the Node has none")
	})
	settings := object{"Network": config.ClusterCIDRs[0], "Backend": object{"Type": config.FlannelBackend}}
	start("flanneld", "--kube-subnet-mgr", "--ip-masq", "--set-node-network-unavailable=false", "--kubeconfig-file="+kubeconfig,
		"--net-config-path="+writeFile(dataPath("agent/etc/flannel/net-conf.json"), must(json.Marshal(settings))))
}
