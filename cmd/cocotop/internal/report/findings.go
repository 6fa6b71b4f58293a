package report

import (
	"bufio"
	"fmt"
	"io"

	"github.com/coco/coco/cmd/cocotop/internal/view"
	"github.com/coco/coco/internal/watch"
	"github.com/coco/coco/sdk/store"
)

var severityWords = map[store.Severity]string{
	store.Healthy: "ok", store.Unchecked: "unknown", store.Advice: "advice", store.Warning: "WARNING", store.Failure: "FAILURE",
}

// WriteFindings prints a line for each finding, and one for its remedy.
func WriteFindings(w io.Writer, findings []store.Finding) error {
	const layout = "%-8s %-12s %s"
	out := bufio.NewWriter(w)
	for _, f := range findings {
		writeLines(out, view.Say(view.Plain, layout, severityWords[f.Severity], f.Check, f.Summary))
		if f.Remedy != "" {
			writeLines(out, view.Say(view.Plain, layout, "", "", "remedy: "+f.Remedy))
		}
	}
	return out.Flush()
}

// RecordFindings judges what lies under the prefix.
func RecordFindings(s *watch.Snapshot, prefix string) []store.Finding {
	const check, mostListed = "records", 10
	var findings []store.Finding
	for _, r := range s.Resources {
		if r.Unreadable > 0 {
			findings = append(findings, store.Finding{
				Check: check, Severity: store.Failure,
				Summary: fmt.Sprintf("%s is blocked by %s", r.Resource, view.Count(r.Unreadable, "unreadable claim")),
				Remedy:  "if a newer Coco wrote it, upgrade the rest; else remove it with `cocotop evict --force`",
			})
		}
	}
	for _, stray := range s.Strays {
		findings = append(findings, store.Finding{
			Check: check, Severity: store.Warning, Summary: fmt.Sprintf("%q: %s", stray.Key, stray.Problem),
			Remedy: "if a newer Coco wrote it, upgrade cocotop; else remove it with `cocotop remove KEY`",
		})
	}
	if more := len(findings) - mostListed; more > 0 {
		findings = append(findings[:mostListed], store.Finding{
			Check: check, Severity: store.Warning, Summary: fmt.Sprintf("and %d more", more), Remedy: "`cocotop ls --json` lists them all",
		})
	}
	if len(findings) > 0 {
		return findings
	}
	f := store.Finding{Check: check, Summary: fmt.Sprintf("prefix %q has %s and %s",
		prefix, view.Count(len(s.Clients), "client"), view.Count(s.Holders+s.Waiters, "claim"))}
	if len(s.Clients) == 0 {
		f.Severity, f.Remedy = store.Advice, "if your programs are running, check that --prefix is theirs"
	}
	return []store.Finding{f}
}
