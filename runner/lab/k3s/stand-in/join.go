// How an agent gets its settings and certificates from a server, after pkg/agent/config/config.go, pkg/clientaccess and
// pkg/agent/loadbalancer.
package main

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	passwordFile    = "/etc/rancher/node/password"
	balancerAddress = "127.0.0.1:6444"
)

func agentCAFile() string { return dataPath("agent/server-ca.crt") }
func kubeletStem() string { return dataPath("agent/client-kubelet") }

// join asks any of the servers that the agent knows, until one answers. It returns that answer and the servers.
func join(firstServer string, token string) (joinAnswer, []string) {
	if readText(passwordFile) == "" {
		writeFile(passwordFile, []byte(rand.Text()))
	}
	serversFile := dataPath("agent/etc/servers")
	servers := []string{firstServer}
	isServer := firstServer == "127.0.0.1"
	if !isServer {
		servers = append(servers, strings.Fields(readText(serversFile))...)
	}
	var answer joinAnswer
	retry("joining", time.Second, func() error {
		return askServer(net.JoinHostPort(servers[mathrand.IntN(len(servers))], supervisorPort), token, &answer)
	})
	if !isServer {
		servers = append(servers, answer.Config.APIServers...)
		slices.Sort(servers)
		servers = slices.Compact(servers)
		writeFile(serversFile, []byte(strings.Join(servers, "\n")))
	}
	return answer, servers
}

func askServer(address string, token string, answer *joinAnswer) error {
	caHash := ""
	if full, isFull := strings.CutPrefix(token, "K10"); isFull {
		caHash, token, _ = strings.Cut(full, "::")
	}
	if err := fetchCA(address, caHash); err != nil {
		return err
	}
	request := joinRequest{Name: nodeName(), Password: readText(passwordFile)}
	ask := func(stem string) error {
		server := newClient(address, agentCAFile(), stem)
		server.token = token
		return server.call(http.MethodPost, "/join", request, answer)
	}
	err := ask(kubeletStem())
	if hasStatus(err, http.StatusUnauthorized) {
		const noCertificate = ""
		return ask(noCertificate)
	}
	return err
}

// fetchCA trusts whichever server answers, unless the token has the hash of the CA's file.
func fetchCA(address string, wantedHash string) error {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := (&http.Client{Transport: transport, Timeout: 5 * time.Second}).Get("https://" + address + "/cacerts")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	ca, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if wantedHash != "" && wantedHash != fmt.Sprintf("%x", sha256.Sum256(ca)) {
		return errors.New("the token has the hash of another CA")
	}
	writeFile(agentCAFile(), ca)
	return nil
}

// balance passes each connection on to the first API server that accepts it.
func balance(listener net.Listener, servers []string) {
	for {
		connection := must(listener.Accept())
		go func() {
			defer connection.Close()
			for _, server := range servers {
				if upstream, err := net.DialTimeout("tcp", net.JoinHostPort(server, apiPort), time.Second); err == nil {
					go func() {
						_, _ = io.Copy(upstream, connection)
						upstream.Close()
					}()
					_, _ = io.Copy(connection, upstream)
					return
				}
			}
		}()
	}
}
