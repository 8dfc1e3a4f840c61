// This is vulcand as its makers build it, but for one thing: every host name
// resolves to 127.0.0.1. The tests have no cluster DNS for names like web.shop.
package main

import (
	"context"
	"encoding/binary"
	"io"
	"log"
	"net"

	"github.com/vulcand/vulcand/plugin/registry"
	"github.com/vulcand/vulcand/service"
	"golang.org/x/net/dns/dnsmessage"
)

func main() {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answer(server)
		return client, nil
	}}
	if err := service.Run(registry.GetRegistry()); err != nil {
		log.Fatal(err)
	}
}

// answer serves one DNS query, framed as over TCP.
func answer(conn net.Conn) {
	defer conn.Close()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	var message dnsmessage.Message
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil || message.Unpack(query) != nil {
		return
	}
	message.Response, message.Authoritative, message.Additionals = true, true, nil
	if q := message.Questions[0]; q.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
		}}
	}
	if reply, err := message.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}
}
