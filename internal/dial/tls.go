package dial

import (
	"crypto/tls"
	"fmt"

	"go.etcd.io/etcd/client/pkg/v3/transport"
)

// TLS trusts the system's authorities unless caFile is given. A client certificate is optional.
func TLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config, err := transport.TLSInfo{TrustedCAFile: caFile, CertFile: certFile, KeyFile: keyFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("load the TLS files: %w", err)
	}
	return config, nil
}
