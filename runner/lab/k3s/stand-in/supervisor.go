// What a server gives an agent that starts, after pkg/server/handlers and pkg/nodepassword.
package main

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/k3s-io/k3s/pkg/cli/cmds"
)

const secretsPath = "/api/v1/namespaces/kube-system/secrets"

type joinRequest struct {
	Name     string
	Password string
}

type joinAnswer struct {
	Config     clusterConfig
	Kubelet    keyPair
	Controller keyPair
}

type supervisor struct {
	api    client
	config clusterConfig
}

func (s supervisor) serve(serving string) {
	routes := http.NewServeMux()
	routes.HandleFunc("/cacerts", func(writer http.ResponseWriter, request *http.Request) {
		http.ServeFile(writer, request, serverCAFile())
	})
	routes.HandleFunc("/join", s.join)
	config := &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: certificatePool(readText(serverCAFile()))}
	server := http.Server{Addr: ":" + supervisorPort, Handler: routes, TLSConfig: config}
	check(server.ListenAndServeTLS(serving+".crt", serving+".key"))
}

func (s supervisor) join(writer http.ResponseWriter, request *http.Request) {
	var joining joinRequest
	status := http.StatusBadRequest
	if json.NewDecoder(request.Body).Decode(&joining) == nil {
		status = s.authenticate(request, joining.Name)
	}
	if status == http.StatusOK {
		status = s.checkPassword(joining)
	}
	if status != http.StatusOK {
		http.Error(writer, http.StatusText(status), status)
		return
	}
	answer := joinAnswer{
		Config:     s.config,
		Kubelet:    issue("system:node:"+joining.Name, "system:nodes"),
		Controller: issue("system:k3s-controller", "system:masters"),
	}
	var slice struct {
		Endpoints []struct{ Addresses []string }
	}
	if s.api.get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", &slice) == nil {
		for _, endpoint := range slice.Endpoints {
			answer.Config.APIServers = append(answer.Config.APIServers, endpoint.Addresses...)
		}
	}
	_ = json.NewEncoder(writer).Encode(answer)
}

// authenticate prefers a kubelet's certificate, which must be for the same name and for a Node that exists.
func (s supervisor) authenticate(request *http.Request, name string) int {
	if certificates := request.TLS.PeerCertificates; len(certificates) > 0 {
		if certificates[0].Subject.CommonName != "system:node:"+name {
			return http.StatusBadRequest
		}
		if s.api.get("/api/v1/nodes/"+name, nil) != nil {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	}
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	if token == cmds.ServerConfig.Token {
		return http.StatusOK
	}
	var review struct {
		Status struct{ User struct{ Groups []string } }
	}
	question := object{"spec": object{"token": token}}
	err := s.api.call(http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews", question, &review)
	if err != nil || !slices.Contains(review.Status.User.Groups, "system:bootstrappers") {
		return http.StatusUnauthorized
	}
	return http.StatusOK
}

// checkPassword stores the hash of the first password that it sees for a name, and refuses any other.
func (s supervisor) checkPassword(joining joinRequest) int {
	name := joining.Name + ".node-password.k3s"
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(joining.Password)))
	var secret struct{ Data map[string][]byte }
	err := s.api.get(secretsPath+"/"+name, &secret)
	if hasStatus(err, http.StatusNotFound) {
		metadata := object{"name": name}
		var owner node
		if s.api.get("/api/v1/nodes/"+joining.Name, &owner) == nil {
			reference := object{"apiVersion": "v1", "kind": "Node", "name": joining.Name, "uid": owner.Metadata.UID}
			metadata["ownerReferences"] = []object{reference}
		}
		err = s.api.call(http.MethodPost, secretsPath, object{"metadata": metadata, "stringData": object{"hash": hash}}, nil)
	} else if err == nil && string(secret.Data["hash"]) != hash {
		return http.StatusForbidden
	}
	if err != nil {
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}
