"""Runs the scripts of this folder in forks of one process, which imports PyTorch once. Usage: warm_start.py SOCKET

A request is a line of JSON with a script and its arguments. The reply is {"stdout": ...} or {"error": ...}.
"""

import contextlib
import gc
import io
import json
import os
import runpy
import socketserver
import sys
import traceback


class Script(socketserver.StreamRequestHandler):
    def handle(self):
        sys.argv = json.loads(self.rfile.readline())
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # Progress bars and load reports.
        try:
            with contextlib.redirect_stdout(io.StringIO()) as stdout:
                runpy.run_path(sys.argv[0], run_name="__main__")
            reply = {"stdout": stdout.getvalue()}
        except BaseException:
            reply = {"error": traceback.format_exc()}
        self.wfile.write(json.dumps(reply).encode())


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def process_request(self, *request):
        # These take longer than most scripts do. A run that needs no Python does not pay for them.
        import peft
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        gc.freeze()  # Otherwise each fork's collector would walk, and so copy, all of their objects.
        super().process_request(*request)


server = Server(sys.argv[1], Script)
print("listening", flush=True)
server.serve_forever()
