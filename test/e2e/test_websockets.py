"""exec, attach and port-forward over the WebSocket protocols that the API server passes on to a node."""

import json
import os
import struct
import urllib.parse

from channel_client import BINARY, ChannelClient
from direct_node import is_ready
from specs import shell
from waiting import eventually

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"


def through_api_server(pod, route, protocol, **query):
    cluster = pod.node.cluster
    path = f"{pod.path}/{route}?{urllib.parse.urlencode(query, doseq=True)}"
    return ChannelClient((cluster.host, cluster.port), cluster.token, path, protocol)


def at_the_node(pod, route, rest, protocol):
    path = f"/{route}/{pod.node.name}/{pod.name}{rest}"
    return ChannelClient(("127.0.0.1", pod.node.port), pod.node.cluster.token, path, protocol)


def check_exec(pod):
    data = os.urandom(1 << 20)
    script = ["sh", "-c", f"head -c {len(data)} >/tmp/in; cat /tmp/in; echo e >&2; exit 3"]
    for protocol in ("", "channel.k8s.io", "base64.channel.k8s.io", V4, "v4.base64.channel.k8s.io"):
        with through_api_server(pod, "exec", protocol, command=script, stdin=1, stdout=1, stderr=1) as client:
            client.send(0, data)
            received = client.receive()
        assert (received[1], received[2]) == (data, b"e\n")
        if protocol.startswith("v4"):
            assert json.loads(received[3])["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]
        else:
            assert received[3] == b"the command ended with exit code 3"

    with through_api_server(pod, "exec", "channel.k8s.io", command="true", stdout=1) as client:
        assert client.receive() == {1: b""}
    # The API server turns version 5 into SPDY.
    with at_the_node(pod, "exec", "/main?command=wc&command=-c&input=1&output=1", V5) as client:
        client.send(0, b"12345")
        client.send(255, b"\0")
        assert client.receive() == {1: b"5\n", 3: b'{"status":"Success"}'}

    script = ["sh", "-c", "while sleep 0.1; do stty size; done"]
    with through_api_server(pod, "exec", V4, command=script, stdin=1, stdout=1, tty=1) as client:
        client.send(4, b'{"Height": 41, "Width": 101}')
        assert b"41 101" in client.receive(until=lambda received: b"41 101" in received[1])[1]


def check_attach(pod):
    with through_api_server(pod, "attach", V4, stdin=1, stdout=1) as client:
        client.send(0, b"typed\n")
        assert client.receive(until=lambda received: b"\n" in received[1])[1] == b"typed\n"


def check_port_forward(pod):
    served, closed = struct.pack("<H", 8080), struct.pack("<H", 8081)
    for protocol in ("", V4, "v4.base64.channel.k8s.io"):
        with through_api_server(pod, "portforward", protocol, ports="8081,8080") as client:
            client.send(2, b"GET /page HTTP/1.0\r\n\r\n")
            received = client.receive()
        assert received[0] == closed and received[1].startswith(closed) and b"8081" in received[1]
        assert received[2].startswith(served + b"HTTP/1.") and received[2].endswith(b"content\n")
        assert received[3] == served

    spdy_ping = struct.pack("!HHII", 0x8003, 6, 4, 1)
    with at_the_node(pod, "portForward", "", "SPDY/3.1+portforward.k8s.io") as client:
        client.send_frame(BINARY, spdy_ping)
        assert client.next_frame() == (BINARY, spdy_ping)


def test_sessions_work_in_every_websocket_protocol(direct):
    node = direct(linked=True)
    script = "echo content >/tmp/page; httpd -p 8080 -h /tmp; touch /tmp/up; cat"
    probe = {"exec": {"command": ["ls", "/tmp/up"]}, "periodSeconds": 1}
    pod = node.create(shell(script, stdin=True, readinessProbe=probe))
    pod.when(is_ready)

    check_exec(pod)
    check_attach(pod)
    check_port_forward(pod)
    eventually(lambda: node.plugin.metric("interlink_sessions") == 0, "all sessions to be closed")
