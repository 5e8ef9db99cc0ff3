// The datastore: kine on SQLite, embedded etcd, or an etcd outside. After pkg/cluster and pkg/etcd/etcd.go.
package main

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/k3s-io/k3s/pkg/cli/cmds"
)

type datastore struct {
	endpoint string
	isShared bool
	// The name of this server's member, if etcd is embedded.
	member string
}

func (store datastore) leaderElectionFlag() string {
	return fmt.Sprintf("--leader-elect=%t", store.isShared)
}

func startDatastore() datastore {
	settings := &cmds.ServerConfig
	if settings.DatastoreEndpoint != "" {
		return datastore{endpoint: settings.DatastoreEndpoint, isShared: true}
	}
	if settings.ClusterInit || settings.ServerURL != "" {
		return startEtcd(settings.ServerURL)
	}
	check(os.MkdirAll(dataPath("server/db"), 0o700))
	start("kine", "--listen-address=127.0.0.1:2379", "--metrics-bind-address=0",
		"--endpoint=sqlite://"+dataPath("server/db/state.db")+"?_journal=WAL&_busy_timeout=30000&_txlock=immediate")
	return datastore{endpoint: "http://127.0.0.1:2379"}
}

func etcdctl(endpoint string, arguments ...string) (string, error) {
	output, err := exec.Command("etcdctl", append([]string{"--endpoints", endpoint}, arguments...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

func startEtcd(joinURL string) datastore {
	nameFile := dataPath("server/db/etcd/name")
	name := readText(nameFile)
	isNew := name == ""
	if isNew {
		name = nodeName() + "-" + strings.ToLower(rand.Text()[:8])
	}
	clientURL, peerURL := "http://"+nodeIP()+":2379", "http://"+nodeIP()+":2380"
	members, state := name+"="+peerURL, "new"
	var joinEndpoint, learnerID string
	if isNew && joinURL != "" {
		joinEndpoint = "http://" + must(url.Parse(joinURL)).Hostname() + ":2379"
		retry("joining etcd", time.Second, func() error {
			output, err := etcdctl(joinEndpoint, "member", "add", name, "--learner", "--peer-urls", peerURL)
			if err == nil {
				learnerID = regexp.MustCompile(`Member +(\w+)`).FindStringSubmatch(output)[1]
				members, state = regexp.MustCompile(`ETCD_INITIAL_CLUSTER="(.*)"`).FindStringSubmatch(output)[1], "existing"
			}
			return err
		})
	}
	writeFile(nameFile, []byte(name))
	start("etcd", "--name="+name, "--data-dir="+dataPath("server/db/etcd"), "--log-level=warn",
		"--heartbeat-interval=500", "--election-timeout=5000",
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster="+members, "--initial-cluster-state="+state)
	if learnerID != "" {
		retry("promoting the member", time.Second, func() error {
			_, err := etcdctl(joinEndpoint, "member", "promote", learnerID)
			return err
		})
	}
	retry("waiting for etcd", time.Second/2, func() error {
		_, err := etcdctl(clientURL, "endpoint", "health")
		return err
	})
	return datastore{endpoint: clientURL, isShared: true, member: name}
}

// removeMember does nothing if there is no such member.
func (store datastore) removeMember(name string) error {
	list, err := etcdctl(store.endpoint, "member", "list")
	for line := range strings.Lines(list) {
		if fields := strings.Split(line, ", "); len(fields) > 2 && fields[2] == name {
			_, err = etcdctl(store.endpoint, "member", "remove", fields[0])
		}
	}
	return err
}
