// Package etcdcluster runs etcd with a process for each member, on loopback.
package etcdcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/process"
)

// Cluster must be stopped.
type Cluster struct {
	Members []*Member
	// Admin is connected to every member. It is root once auth is on.
	Admin     *clientv3.Client
	adminUser string
	dir       string
}

// Member is one of a cluster's processes.
type Member struct {
	*process.Process
	client, peer process.Port
	command      func() *exec.Cmd
}

// Start runs each member as program, which calls [ServeIfMember]. They do not sync to disk: a
// killed process loses nothing that way, and a sync can take seconds on a disk that builds share.
func Start(program string, size int) (*Cluster, error) { return startMembers(program, size, false) }

// StartSyncing is [Start] with fsync on, for benchmarks.
func StartSyncing(program string, size int) (*Cluster, error) {
	return startMembers(program, size, true)
}

func startMembers(program string, size int, sync bool) (*Cluster, error) {
	return start(size, func(spec memberSpec) *exec.Cmd {
		spec.Sync = sync
		encoded, _ := json.Marshal(spec) // Strings always encode.
		cmd := exec.Command(program)
		cmd.Env, cmd.Stderr = append(os.Environ(), memberVariable+"="+string(encoded)), os.Stderr
		return cmd
	})
}

// StartStock runs one member with etcd's own program. It does not sync, and cannot be isolated.
func StartStock(program string, flags ...string) (*Cluster, error) {
	return start(1, func(spec memberSpec) *exec.Cmd {
		client, peer := "http://"+spec.Client, "http://"+spec.Peer
		return exec.Command(program, append([]string{
			"--name", spec.Name, "--data-dir", spec.Dir, "--initial-cluster", spec.Cluster,
			"--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--unsafe-no-fsync",
		}, flags...)...)
	})
}

func start(size int, command func(memberSpec) *exec.Cmd) (_ *Cluster, err error) {
	c := &Cluster{}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	if c.dir, err = os.MkdirTemp("", "coco-etcd-"); err != nil {
		return nil, err
	}
	var peers []string
	for i := range size {
		client, errClient := process.ReservePort()
		peer, errPeer := process.ReservePort()
		name := fmt.Sprint("m", i)
		peers = append(peers, name+"=http://"+peer.Address)
		c.Members = append(c.Members, &Member{client: client, peer: peer, command: func() *exec.Cmd {
			return command(memberSpec{
				Name: name, Dir: filepath.Join(c.dir, name), Client: client.Address, Peer: peer.Address, Cluster: strings.Join(peers, ","),
			})
		}})
		if err := errors.Join(errClient, errPeer); err != nil {
			return nil, err
		}
	}
	for _, m := range c.Members {
		if err := m.Start(); err != nil {
			return nil, err
		}
	}
	if c.Admin, err = Connect("", c.Endpoints()...); err != nil {
		return nil, err
	}
	_, err = c.Leader()
	return c, err
}

// Endpoints are the members' client addresses.
func (c *Cluster) Endpoints() (endpoints []string) {
	for _, m := range c.Members {
		endpoints = append(endpoints, m.client.Address)
	}
	return endpoints
}

// Leader waits until every member serves and all agree on a leader.
func (c *Cluster) Leader() (leader *Member, err error) {
	if late := testenv.Await("etcd's leader", func() bool {
		// The admin's own reconnect back-off would outlast the outage.
		defer c.Admin.ActiveConnection().ResetConnectBackoff()
		leader, err = c.agreedLeader()
		return err == nil
	}); late != nil {
		return nil, fmt.Errorf("%w: %w", late, err)
	}
	return leader, nil
}

func (c *Cluster) agreedLeader() (*Member, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	byID, named := map[uint64]*Member{}, map[uint64]bool{}
	for _, m := range c.Members {
		status, err := c.Admin.Status(ctx, m.client.Address)
		if err != nil {
			return nil, err
		}
		byID[status.Header.MemberId], named[status.Leader] = m, true
	}
	for id := range named {
		if len(named) == 1 && byID[id] != nil {
			return byID[id], nil
		}
	}
	return nil, errors.New("the members name no common leader")
}

// Depose has the leader hand over to the next member, and returns when that one leads.
func (c *Cluster) Depose(ctx context.Context, leader *Member) error {
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	next := c.Members[(slices.Index(c.Members, leader)+1)%len(c.Members)]
	status, err := c.Admin.Status(ctx, next.client.Address)
	if err != nil {
		return err
	}
	toLeader, err := Connect(c.adminUser, leader.client.Address)
	if err != nil {
		return err
	}
	defer toLeader.Close()
	// A busy machine may have cost it the lead already, which does as well.
	if _, err := toLeader.MoveLeader(ctx, status.Header.MemberId); !errors.Is(err, rpctypes.ErrNotLeader) {
		return err
	}
	return nil
}

// Compact drops all history, and returns when the first member has freed the space.
func (c *Cluster) Compact(ctx context.Context) error {
	first, err := Connect(c.adminUser, c.Endpoints()[0])
	if err != nil {
		return err
	}
	defer first.Close()
	put, err := first.Put(ctx, "compacted", "")
	if err == nil {
		_, err = first.Compact(ctx, put.Header.Revision, clientv3.WithCompactPhysical())
	}
	return err
}

// Stop kills the members and removes their data.
func (c *Cluster) Stop() {
	if c.Admin != nil {
		_ = c.Admin.Close()
	}
	for _, m := range c.Members {
		if m.Process != nil {
			m.Kill()
		}
		m.client.Release()
		m.peer.Release()
	}
	_ = os.RemoveAll(c.dir)
}

// Start runs a member that is not running, on the data that it has.
func (m *Member) Start() (err error) {
	m.Process, err = process.Start(m.command())
	return err
}

// Isolate drops the raft messages to and from m until mend is called. Its clients stay attached.
func (m *Member) Isolate() (mend func()) {
	m.Tell(cutPeers)
	return func() { m.Tell(mendPeers) }
}
