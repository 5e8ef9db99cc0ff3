// A stand-in for the program k3s, which the lab cannot install.
//
// It reads its settings with k3s's own parser and flag definitions. It then runs the real programs that k3s embeds, as
// children that live and die with it. Each file names the part of k3s's source that it follows.
package main

import (
	"log"
	"os"

	"github.com/k3s-io/k3s/pkg/cli/cmds"
	"github.com/k3s-io/k3s/pkg/configfilearg"
	"github.com/urfave/cli/v2"
)

const (
	apiPort = "6443"
	// k3s serves its supervisor on the API's port. Here the real API server has that port to itself.
	supervisorPort = "9345"
	defaultDataDir = "/var/lib/rancher/k3s"
)

func main() {
	go exitWhenStopped()
	app := cmds.NewApp()
	app.DisableSliceFlagSeparator = true
	app.Commands = []*cli.Command{cmds.NewServerCommand(runServer), cmds.NewAgentCommand(runAgent)}
	check(app.Run(configfilearg.MustParse(os.Args)))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
