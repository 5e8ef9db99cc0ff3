// Certificates and kubeconfigs. The lab gives every server the same CA, which k3s would share through its datastore.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

type keyPair struct {
	Certificate []byte
	Key         []byte
}

func serverCAFile() string { return dataPath("server/tls/server-ca.crt") }

func issue(user string, group string, names ...string) keyPair {
	ca := must(tls.LoadX509KeyPair(serverCAFile(), dataPath("server/tls/server-ca.key")))
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: []string{group}},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	certificate := must(x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey))
	return keyPair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

// save writes STEM.crt and STEM.key, and returns the stem.
func (pair keyPair) save(stem string) string {
	writeFile(stem+".key", pair.Key)
	writeFile(stem+".crt", pair.Certificate)
	return stem
}

// issueServingCertificate keeps every name that the server has ever had, as k3s's dynamic listener does.
func issueServingCertificate(names []string) string {
	record := dataPath("server/tls/served-names")
	names = append(names, strings.Fields(readText(record))...)
	slices.Sort(names)
	names = slices.Compact(names)
	writeFile(record, []byte(strings.Join(names, "\n")))
	return issue("k3s", "k3s", names...).save(dataPath("server/tls/serving-kube-apiserver"))
}

func writeKubeconfig(stem string, server string, caFile string) string {
	const layout = `{apiVersion: v1, kind: Config, current-context: default,
clusters: [{name: default, cluster: {server: "https://%s", certificate-authority: %s}}],
users: [{name: default, user: {client-certificate: %s.crt, client-key: %[3]s.key}}],
contexts: [{name: default, context: {cluster: default, user: default}}]}`
	return writeFile(stem+".kubeconfig", []byte("---\n"+fmt.Sprintf(layout, server, caFile, stem)))
}

func certificatePool(caPEM string) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(caPEM))
	return pool
}
