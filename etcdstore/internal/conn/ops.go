package conn

import clientv3 "go.etcd.io/etcd/client/v3"

// The etcd client's constructors allocate two or three of its large Op values for each one that they return, which is
// a fifth of all that a lock's cycle allocates. The operations of claims are therefore copies of these patterns.
var (
	deletePattern = clientv3.OpDelete("")
	countPattern  = clientv3.OpGet("", clientv3.WithCountOnly())
)

// Delete is clientv3.OpDelete.
func Delete(key string) clientv3.Op { return withKey(deletePattern, key) }

// Count counts the keys that have a prefix.
func Count(prefix string) clientv3.Op {
	op := withKey(countPattern, prefix)
	op.WithRangeBytes([]byte(clientv3.GetPrefixRangeEnd(prefix)))
	return op
}

// PutsOn makes puts on one etcd lease.
type PutsOn struct{ pattern clientv3.Op }

// NewPutsOn makes the pattern for them.
func NewPutsOn(lease clientv3.LeaseID) PutsOn {
	return PutsOn{clientv3.OpPut("", "", clientv3.WithLease(lease))}
}

// Put is clientv3.OpPut.
func (p *PutsOn) Put(key, value string) clientv3.Op {
	op := withKey(p.pattern, key)
	op.WithValueBytes([]byte(value))
	return op
}

func withKey(op clientv3.Op, key string) clientv3.Op {
	op.WithKeyBytes([]byte(key))
	return op
}
