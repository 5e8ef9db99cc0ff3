// The host's files, processes and addresses.
package main

import (
	"cmp"
	"context"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/k3s-io/k3s/pkg/cli/cmds"
)

var stopping, _ = signal.NotifyContext(context.Background(), syscall.SIGTERM)
var programs sync.WaitGroup

// exitWhenStopped lets the programs end first. k3s is one process, so its ports are free once it has stopped.
func exitWhenStopped() {
	<-stopping.Done()
	programs.Wait()
	os.Exit(0)
}

// start runs a program. If it ends, so does the stand-in, as k3s does when one of its components fails.
func start(program string, arguments ...string) {
	programs.Add(1)
	go func() {
		defer programs.Done()
		// The kernel kills the child when this thread ends.
		runtime.LockOSThread()
		command := exec.CommandContext(stopping, program, arguments...)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		command.Env = append(os.Environ(), "NOTIFY_SOCKET=", "NODE_NAME="+nodeName())
		command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := command.Run(); stopping.Err() == nil {
			log.Fatalf("%s exited: %v", program, err)
		}
	}()
}

// withExtraFlags puts the operator's flags after k3s's own, so that they win (pkg/util/args.go).
func withExtraFlags(own []string, extra []string) []string {
	for _, flag := range extra {
		own = append(own, "--"+strings.TrimPrefix(flag, "--"))
	}
	return own
}

func retry(what string, interval time.Duration, attempt func() error) {
	for err := attempt(); err != nil; err = attempt() {
		log.Printf("%s: %v", what, err)
		time.Sleep(interval)
	}
}

func reportReady() {
	must(daemon.SdNotify(false, daemon.SdNotifyReady))
}

func writeFile(path string, content []byte) string {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, content, 0o600))
	return path
}

// readText gives an empty string for a file that does not exist.
func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func dataPath(parts ...string) string {
	dataDir := cmp.Or(cmds.ServerConfig.DataDir, cmds.AgentConfig.DataDir, defaultDataDir)
	return filepath.Join(append([]string{dataDir}, parts...)...)
}

func nodeName() string {
	return strings.ToLower(cmp.Or(cmds.AgentConfig.NodeName, must(os.Hostname())))
}

func nodeIP() string {
	if addresses := cmds.AgentConfig.NodeIP.Value(); len(addresses) > 0 {
		return addresses[0]
	}
	addresses := must(must(net.InterfaceByName("eth0")).Addrs())
	return addresses[0].(*net.IPNet).IP.String()
}

// splitList splits each entry at its commas.
func splitList(entries []string) []string {
	return strings.FieldsFunc(strings.Join(entries, ","), func(character rune) bool { return character == ',' })
}
