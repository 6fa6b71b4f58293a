package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

type results struct {
	firstPicture time.Duration
	// answers and rows are the times from each key to the screen's answer, and to the new rows.
	answers, rows latencies
	stale         int
	rate          float64
	// Memory is resident, in MB.
	memory []float64
	peak   float64
}

type latencies []time.Duration

func (l latencies) percentile(percent int) time.Duration {
	return slices.Sorted(slices.Values(l))[(len(l)-1)*percent/100].Round(time.Millisecond)
}

func (l latencies) String() string {
	return fmt.Sprintf("median %v, p90 %v, p99 %v, worst %v", l.percentile(50), l.percentile(90), l.percentile(99), l.percentile(100))
}

func (r *results) sampleMemory(pid int) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return err
	}
	var peak, now float64
	_, fields, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscanf(fields, "%f kB\nVmRSS: %f kB", &peak, &now); err != nil {
		return err
	}
	const megabytes = 1024 / 1e6
	r.peak, r.memory = peak*megabytes, append(r.memory, now*megabytes)
	return nil
}

func (r *results) judge(s settings) error {
	fmt.Printf("%d claims, %d a name, %d of them partitions, %d key presses in %v\n", s.claims, s.perName, s.partitions, len(r.answers), s.duration)
	const layout = "%-6s %-14s %-16s %s\n"
	var missed error
	report := func(met bool, what, target, format string, args ...any) {
		verdict := "ok"
		if !met {
			verdict, missed = "MISSED", errors.New("a target was missed")
		}
		fmt.Printf(layout, verdict, what, target, fmt.Sprintf(format, args...))
	}
	// The first quarter is left out, as the heap is still settling.
	quarter := len(r.memory) / 4
	early, late := slices.Max(r.memory[quarter:2*quarter]), slices.Max(r.memory[3*quarter:])

	report(r.rate >= 0.95*float64(s.rate), "load", fmt.Sprintf("%d/s", s.rate), "%.0f changes/s", r.rate)
	report(r.firstPicture <= 3*time.Second, "first picture", "3s", "%v", r.firstPicture.Round(time.Millisecond))
	report(r.answers.percentile(99) <= 50*time.Millisecond, "key answered", "p99 50ms", "%v", r.answers)
	fmt.Printf(layout, "", "rows in place", "", r.rows)
	report(r.peak < 300, "peak memory", "300 MB", "%.0f MB", r.peak)
	report(late <= 1.1*early, "memory growth", "10%", "%.0f MB in the second quarter, %.0f MB in the last", early, late)
	report(r.stale == 0, "keeping up", "never stale", "stale at %d presses", r.stale)
	return missed
}
