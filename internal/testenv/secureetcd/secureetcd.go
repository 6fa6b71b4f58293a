// Package secureetcd gives tests an embedded etcd that demands a client certificate and a user.
package secureetcd

import (
	"cmp"
	"context"
	"net/url"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/coco/coco/internal/embedded"
	"github.com/coco/coco/internal/testenv"
)

// The users, who all have the same Password. Writer and Reader have rights under given prefixes only.
const (
	Root     = "root"
	Writer   = "writer"
	Reader   = "reader"
	Password = "s3cret-word"
)

// BcryptCost is the least that etcd allows. A client's password is hashed again for each stream that
// it opens, which takes about 60 ms at the default cost.
const BcryptCost = 4

// Server runs until its test ends.
type Server struct {
	// Endpoint is an https URL. CertFile is also the authority's.
	Endpoint, CertFile, KeyFile string
}

// Start limits Writer and Reader to prefix.
func Start(tb testing.TB, prefix string, configure ...func(*embed.Config)) *Server {
	tb.Helper()
	s := &Server{}
	s.CertFile, s.KeyFile = testenv.Certificate(tb, Writer)
	etcd, err := embedded.Start(tb.TempDir(), append(configure, func(cfg *embed.Config) {
		cfg.ListenClientUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
		cfg.ClientTLSInfo = s.tls()
		cfg.BcryptCost = BcryptCost
	})...)
	testenv.Check(tb, err)
	tb.Cleanup(etcd.Stop)
	s.Endpoint = "https://" + etcd.Endpoint()

	testenv.Check(tb, EnableAuth(tb.Context(), s.Connect(tb, ""), prefix))
	return s
}

// EnableAuth adds the users to any etcd, limits Writer and Reader to the prefixes, and turns auth on.
func EnableAuth(ctx context.Context, admin *clientv3.Client, prefixes ...string) error {
	for user, right := range map[string]clientv3.PermissionType{
		Root: clientv3.PermissionType(clientv3.PermReadWrite), Writer: clientv3.PermissionType(clientv3.PermReadWrite),
		Reader: clientv3.PermissionType(clientv3.PermRead),
	} {
		_, errUser := admin.UserAdd(ctx, user, Password)
		_, errRole := admin.RoleAdd(ctx, user)
		_, errGrant := admin.UserGrantRole(ctx, user, user)
		if err := cmp.Or(errUser, errRole, errGrant); err != nil {
			return err
		}
		for _, prefix := range prefixes {
			if _, err := admin.RoleGrantPermission(ctx, user, prefix, clientv3.GetPrefixRangeEnd(prefix), right); err != nil {
				return err
			}
		}
	}
	_, err := admin.AuthEnable(ctx)
	return err
}

func (s *Server) tls() transport.TLSInfo {
	return transport.TLSInfo{CertFile: s.CertFile, KeyFile: s.KeyFile, TrustedCAFile: s.CertFile, ClientCertAuth: true}
}

// Connect returns a client that is closed when the test ends. With no user it has no password, and
// is Writer by its certificate.
func (s *Server) Connect(tb testing.TB, user string) *clientv3.Client {
	tb.Helper()
	tlsConfig, err := s.tls().ClientConfig()
	testenv.Check(tb, err)
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{s.Endpoint}, TLS: tlsConfig, Username: user, Password: Password, Logger: zap.NewNop(),
	})
	testenv.Check(tb, err)
	tb.Cleanup(func() { _ = client.Close() })
	return client
}
