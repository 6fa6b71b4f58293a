// Package latemetrics puts off the registration of global Prometheus metrics until they are needed.
//
// The demo's etcd server registers its metrics as its packages are initialized. Each registration
// waits for a goroutine on another thread, which would add milliseconds to the start of every
// command. This package is initialized before those, because Go takes the packages that are ready
// in the order of their import paths. If it came later, only time would be lost.
package latemetrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

var held = &holder{Registerer: prometheus.DefaultRegisterer}

func init() { prometheus.DefaultRegisterer = held }

// holder keeps what is given to MustRegister.
type holder struct {
	prometheus.Registerer

	mu         sync.Mutex
	collectors []prometheus.Collector
}

func (h *holder) MustRegister(collectors ...prometheus.Collector) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.collectors = append(h.collectors, collectors...)
}

// Register puts the default registerer back, and gives it what has been put off. It must be called
// while no other goroutine registers metrics.
func Register() {
	prometheus.DefaultRegisterer = held.Registerer
	prometheus.MustRegister(held.collectors...)
	held.collectors = nil
}
