package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coco/coco/cmd/cocotop/internal/view"
)

var errDeclined = errors.New("not confirmed, so nothing was changed (--yes confirms in a script)")

func addYesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
}

// confirm prints what is about to happen, and takes only a yes for a yes.
func confirm(cmd *cobra.Command, yes bool, plan []view.Line) error {
	for _, line := range plan {
		cmd.PrintErrln(line)
	}
	if yes {
		return nil
	}
	cmd.PrintErr("Go ahead? [y/N] ")
	answer := bufio.NewScanner(cmd.InOrStdin())
	if !answer.Scan() {
		cmd.PrintErrln()
	}
	switch strings.ToLower(strings.TrimSpace(answer.Text())) {
	case "y", "yes":
		return nil
	}
	return errDeclined
}

// reasonOrDefault at least tells the holder whom to ask.
func reasonOrDefault(reason string) string {
	if reason != "" {
		return reason
	}
	who := "an operator"
	if u, err := user.Current(); err == nil {
		who = u.Username
	}
	if host, err := os.Hostname(); err == nil {
		who += "@" + host
	}
	return "no reason given by " + who
}

func checkReason(reason string) error {
	if n := len([]rune(reason)); n > view.MaxReason {
		return fmt.Errorf("--reason has %d characters, and may have %d", n, view.MaxReason)
	}
	return nil
}
