import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class OneFile(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "42")
        self.end_headers()

    def do_GET(self):
        self.send_error(404)


def test_a_timeout_of_decades_still_reaches_the_hub():
    ask = (
        "import mmxconn, huggingface_hub as hub;"
        "print(hub.get_hf_file_metadata(hub.hf_hub_url('some/model', 'weights')).size)"
    )
    with HTTPServer(("127.0.0.1", 0), OneFile) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = dict(
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HUB_ETAG_TIMEOUT="1500000000",
            HF_HUB_OFFLINE="0",
            NO_PROXY="127.0.0.1",
        )
        done = subprocess.run(
            [sys.executable, "-c", ask], env=os.environ | settings, capture_output=True, text=True
        )
        server.shutdown()
    assert done.stdout.strip() == "42", done.stderr
