// Answers each HTTP request with its die and the client's address, from an MPTCP listener.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"syscall"
)

const ipprotoMPTCP, soReuseport = 262, 15

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// What net.Listen does since Go 1.24, spelled out for older releases.
func listen(address string, shared bool) net.Listener {
	local, err := net.ResolveTCPAddr("tcp", address)
	check(err)
	fd, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM, ipprotoMPTCP)
	check(err)
	check(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	if shared {
		check(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, soReuseport, 1))
	}
	check(syscall.Bind(fd, &syscall.SockaddrInet6{Port: local.Port}))
	check(syscall.Listen(fd, 1024))
	file := os.NewFile(uintptr(fd), address)
	defer file.Close()
	listener, err := net.FileListener(file)
	check(err)
	return listener
}

func serve(connection net.Conn) {
	defer connection.Close()
	client, _, _ := net.SplitHostPort(connection.RemoteAddr().String())
	for lines := bufio.NewScanner(connection); lines.Scan(); {
		if lines.Text() == "" {
			fmt.Fprintf(connection,
				"HTTP/1.1 200 OK\r\nX-Die: %s\r\nX-Client: %s\r\nContent-Length: 0\r\n\r\n",
				os.Getenv("DIELB_DIE"), client)
		}
	}
}

func main() {
	address := flag.String("listen", ":8000", "the port, after a colon")
	shared := flag.Bool("reuseport", false, "share the port")
	flag.Parse()
	listener := listen(*address, *shared)
	for {
		connection, err := listener.Accept()
		check(err)
		go serve(connection)
	}
}
