// A client for the API server and for the supervisor.
package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

type object = map[string]any

type client struct {
	address string
	token   string
	http    *http.Client
}

type statusError struct {
	code int
	body string
}

func (err statusError) Error() string { return fmt.Sprintf("status %d: %s", err.code, err.body) }

func hasStatus(err error, code int) bool {
	status, isStatus := err.(statusError)
	return isStatus && status.code == code
}

// newClient presents the certificate STEM.crt, if there is one.
func newClient(address string, caFile string, stem string) client {
	config := &tls.Config{RootCAs: certificatePool(readText(caFile))}
	if certificate, err := tls.LoadX509KeyPair(stem+".crt", stem+".key"); err == nil {
		config.Certificates = []tls.Certificate{certificate}
	}
	transport := &http.Transport{TLSClientConfig: config}
	return client{address: address, http: &http.Client{Transport: transport, Timeout: 10 * time.Second}}
}

func (c client) call(method string, path string, body any, result any) error {
	var content io.Reader
	if body != nil {
		content = bytes.NewReader(must(json.Marshal(body)))
	}
	request := must(http.NewRequest(method, "https://"+c.address+path, content))
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return statusError{response.StatusCode, string(answer[:min(len(answer), 200)])}
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(answer, result)
}

func (c client) get(path string, result any) error { return c.call(http.MethodGet, path, nil, result) }

type node struct {
	Metadata struct {
		Name              string
		UID               string
		ResourceVersion   string
		DeletionTimestamp string
		Labels            map[string]string
		Annotations       map[string]string
		Finalizers        []string
	}
	Spec struct {
		PodCIDR    string
		ProviderID string
		Taints     []object
	}
}

// patchNode fails if the Node has changed since it was read.
func (c client) patchNode(node node, metadata object, spec object) error {
	metadata["resourceVersion"] = node.Metadata.ResourceVersion
	patch := object{"metadata": metadata, "spec": spec}
	return c.call(http.MethodPatch, "/api/v1/nodes/"+node.Metadata.Name, patch, nil)
}
