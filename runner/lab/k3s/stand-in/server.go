// `k3s server`, after pkg/cli/server/server.go, pkg/daemons/control/server.go and pkg/deploy/controller.go.
package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"time"

	"github.com/k3s-io/k3s/pkg/cli/cmds"
	"github.com/urfave/cli/v2"
)

const corednsTemplate = "/usr/local/share/k3s/coredns.yaml"

// clusterConfig is what an agent gets from a server when it starts.
type clusterConfig struct {
	ClusterCIDRs   []string
	ServiceCIDRs   []string
	ClusterDNS     []string
	FlannelBackend string
	APIServers     []string
}

func addressAt(cidr string, offset int) string {
	address := must(netip.ParsePrefix(cidr)).Masked().Addr()
	for range offset {
		address = address.Next()
	}
	return address.String()
}

func readClusterConfig() clusterConfig {
	settings := &cmds.ServerConfig
	config := clusterConfig{
		ClusterCIDRs:   splitList(settings.ClusterCIDR.Value()),
		ServiceCIDRs:   splitList(settings.ServiceCIDR.Value()),
		ClusterDNS:     splitList(settings.ClusterDNS.Value()),
		FlannelBackend: settings.FlannelBackend,
	}
	if len(config.ClusterCIDRs) == 0 {
		config.ClusterCIDRs = []string{"10.42.0.0/16"}
	}
	if len(config.ServiceCIDRs) == 0 {
		config.ServiceCIDRs = []string{"10.43.0.0/16"}
	}
	if len(config.ClusterDNS) == 0 {
		for _, cidr := range config.ServiceCIDRs {
			config.ClusterDNS = append(config.ClusterDNS, addressAt(cidr, 10))
		}
	}
	return config
}

func runServer(*cli.Context) error {
	config := readClusterConfig()
	store := startDatastore()
	names := []string{"127.0.0.1", "localhost", nodeName(), nodeIP(), addressAt(config.ServiceCIDRs[0], 1),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
	serving := issueServingCertificate(append(names, splitList(cmds.ServerConfig.TLSSan.Value())...))
	admin := issue("system:admin", "system:masters").save(dataPath("server/tls/client-admin"))
	kubeconfig := writeKubeconfig(admin, "127.0.0.1:"+apiPort, serverCAFile())

	startAPIServer(config, store, serving, admin)
	api := newClient("127.0.0.1:"+apiPort, serverCAFile(), admin)
	retry("waiting for the API server", time.Second/2, func() error { return api.get("/readyz", nil) })
	startControllerManager(config, store, kubeconfig)
	start("kube-scheduler", "--kubeconfig="+kubeconfig, "--secure-port=0", store.leaderElectionFlag())
	go supervisor{api, config}.serve(serving)
	go controllers{api, store}.run()
	go deployCoreDNS(config, kubeconfig)
	go publishDNSAddress(api, config)
	reportReady()

	runNode("127.0.0.1", cmds.ServerConfig.Token)
	select {}
}

func startAPIServer(config clusterConfig, store datastore, serving string, admin string) {
	serviceKey := dataPath("server/tls/service.key")
	start("kube-apiserver", withExtraFlags([]string{
		"--etcd-servers=" + store.endpoint,
		"--service-cluster-ip-range=" + strings.Join(config.ServiceCIDRs, ","),
		"--advertise-address=" + nodeIP(),
		"--allow-privileged=true",
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--enable-bootstrap-token-auth=true",
		"--client-ca-file=" + serverCAFile(),
		"--tls-cert-file=" + serving + ".crt",
		"--tls-private-key-file=" + serving + ".key",
		"--kubelet-client-certificate=" + admin + ".crt",
		"--kubelet-client-key=" + admin + ".key",
		"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + serviceKey,
		"--service-account-signing-key-file=" + serviceKey,
	}, cmds.ServerConfig.ExtraAPIArgs.Value())...)
}

func startControllerManager(config clusterConfig, store datastore, kubeconfig string) {
	start("kube-controller-manager", withExtraFlags([]string{
		"--allocate-node-cidrs=true",
		"--cluster-cidr=" + strings.Join(config.ClusterCIDRs, ","),
		"--service-cluster-ip-range=" + strings.Join(config.ServiceCIDRs, ","),
		"--controllers=*,tokencleaner,-service,-route,-cloud-node-lifecycle",
		"--configure-cloud-routes=false",
		"--kubeconfig=" + kubeconfig,
		"--root-ca-file=" + serverCAFile(),
		"--service-account-private-key-file=" + dataPath("server/tls/service.key"),
		"--use-service-account-credentials=true",
		"--secure-port=0",
		store.leaderElectionFlag(),
	}, cmds.ServerConfig.ExtraControllerArgs.Value())...)
}

// publishDNSAddress creates a ConfigMap, and never updates it (pkg/server/server.go).
func publishDNSAddress(api client, config clusterConfig) {
	configMap := object{"metadata": object{"name": "cluster-dns"}, "data": object{"clusterDNS": config.ClusterDNS[0]}}
	retry("creating the ConfigMap cluster-dns", time.Second, func() error {
		err := api.call(http.MethodPost, "/api/v1/namespaces/kube-system/configmaps", configMap, nil)
		if hasStatus(err, http.StatusConflict) {
			return nil
		}
		return err
	})
}

// deployCoreDNS writes the packaged manifest anew, and applies it until that succeeds. It fails for as long as the
// Service has another cluster IP.
func deployCoreDNS(config clusterConfig, kubeconfig string) {
	content := strings.ReplaceAll(readText(corednsTemplate), "@CLUSTER_DNS@", config.ClusterDNS[0])
	manifest := writeFile(dataPath("server/manifests/coredns.yaml"), []byte(content))
	retry("applying coredns.yaml", 15*time.Second, func() error {
		output, err := exec.Command("kubectl", "--kubeconfig", kubeconfig, "apply", "--server-side", "--force-conflicts",
			"--field-manager", "deploy@"+nodeName(), "--filename", manifest).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}
