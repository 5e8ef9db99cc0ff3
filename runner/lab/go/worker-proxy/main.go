// A stand-in for the proxy through which a MicroK8s worker reaches the API server.
//
// It behaves as the cluster agent's pkg/proxy/userspace.go does with one endpoint. A single failed dial marks the
// endpoint inactive. Connections are then closed untried, until a dial on a fixed tick of 60 seconds succeeds.
//
// Usage: worker-proxy LISTEN_ADDRESS API_SERVER_ADDRESS
package main

import (
	"io"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"
)

var isInactive atomic.Bool

func reactivateOnEachTick(server string) {
	for range time.Tick(time.Minute) {
		if connection, err := net.Dial("tcp", server); err == nil {
			connection.Close()
			isInactive.Store(false)
		}
	}
}

func forward(client net.Conn, server string) {
	defer client.Close()
	if isInactive.Load() {
		return
	}
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		log.Printf("the endpoint is inactive until the next tick: %v", err)
		isInactive.Store(true)
		return
	}
	go func() {
		io.Copy(upstream, client)
		upstream.Close()
	}()
	io.Copy(client, upstream)
}

func main() {
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	go reactivateOnEachTick(os.Args[2])
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go forward(client, os.Args[2])
	}
}
