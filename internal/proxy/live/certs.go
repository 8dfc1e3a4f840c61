package live

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/marathonlb/marathon-lb/internal/proxy/plan"
	"github.com/marathonlb/marathon-lb/internal/proxy/socket"
)

// Certs changes the certificates of the HAProxy behind an admin socket. It shares no
// lock and no connection with Servers, so a dying task never waits for it.
type Certs struct{ Socket string }

// Send carries out operations in their order, and returns those that HAProxy confirmed.
// One that fails does not hold up the rest. The error is the first, and holds no key.
// Calls must not overlap each other, or a reload.
func (c Certs) Send(ctx context.Context, ops []plan.CertOp) (done []plan.CertOp, failure error) {
	// HAProxy has one transaction at a time. Version 2.6 would put our certificate in
	// an open one, and serve it in place of the one that the transaction is about.
	if reply, err := c.run(ctx, "", "show ssl cert"); err != nil {
		return nil, err
	} else if strings.Contains(reply, "# transaction") {
		return nil, badReply("someone else has a certificate transaction open")
	}
	for _, op := range ops {
		err := c.send(ctx, op)
		if err == nil {
			done = append(done, op)
			continue
		}
		if failure = cmp.Or(failure, fmt.Errorf("%s: %w", op, err)); !isBadReply(err) && !socket.IsUnsendable(err) {
			break
		}
	}
	return done, failure
}

func (c Certs) send(ctx context.Context, op plan.CertOp) error {
	name := op.File.Name
	switch op.Action {
	case plan.AddCert:
		if err := c.do(ctx, "New empty certificate store '"+name+"'!", "new ssl cert", name); err != nil {
			return err
		}
		if err := c.replace(ctx, op); err != nil {
			return err
		}
		return c.do(ctx, "Success!", "add ssl crt-list", op.List, name)
	case plan.RemoveCert:
		if err := c.do(ctx, "Entry '"+name+"' deleted in crtlist '"+op.List+"'!", "del ssl crt-list", op.List, name); err != nil {
			return err
		}
		return c.do(ctx, "Certificate '"+name+"' deleted!", "del ssl cert", name)
	default:
		return c.replace(ctx, op)
	}
}

// replace leaves no transaction open, which a failed commit would.
func (c Certs) replace(ctx context.Context, op plan.CertOp) (err error) {
	name := op.File.Name
	open := name
	defer func() {
		if err != nil {
			_, _ = c.run(ctx, "", "abort ssl cert", open) // there may be none, and a reload follows
		}
	}()
	reply, err := c.run(ctx, string(op.File.PEM), "set ssl cert", name)
	if strings.HasSuffix(name, ".crt") && strings.Contains(reply, "not referenced") {
		// HAProxy 2.6 takes that extension for the kind of the payload, and looks for the name without it.
		reply, err = c.run(ctx, string(op.File.PEM), "set ssl cert", name+".crt")
	}
	if err != nil {
		return err
	}
	if !strings.HasSuffix(reply, "Transaction created for certificate "+name+"!") {
		// If that is a transaction for another name, it now holds our certificate.
		if _, other, ok := strings.Cut(reply, " for certificate "); ok {
			open = strings.TrimSuffix(other, "!")
		}
		// The reply is not quoted: if the payload overflows a small buffer, it has lines of the key.
		return badReply("HAProxy did not start a transaction for it")
	}
	if reply, err = c.run(ctx, "", "commit ssl cert", name); err != nil {
		return err
	}
	if !strings.HasPrefix(reply, "Committing "+name) || !strings.HasSuffix(reply, "Success!") {
		return unexpected("commit ssl cert", reply)
	}
	return nil
}

// do expects a reply that ends as given.
func (c Certs) do(ctx context.Context, success, verb string, paths ...string) error {
	reply, err := c.run(ctx, "", verb, paths...)
	if err == nil && !strings.HasSuffix(reply, success) {
		return unexpected(verb, reply)
	}
	return err
}

var escapeWord = strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t").Replace

func (c Certs) run(ctx context.Context, payload, command string, paths ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	for _, path := range paths {
		command += " " + escapeWord(path)
	}
	return socket.RunWithPayload(ctx, c.Socket, command, payload)
}
