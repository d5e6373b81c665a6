"""Loopback servers for the two protocols that have no simulator to install."""

import json
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                url = urlsplit(self.path)
                form = url.query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                stand_in.awake.wait()
                kind, content = stand_in.answer(self.command, url.path, dict(parse_qsl(form)))
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", len(content))
                self.end_headers()
                self.wfile.write(content)

            do_PUT = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.awake = f"127.0.0.1:{self.server_port}", threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()


class AlpacaCamera(StandIn):
    def __init__(self, pixels):
        self.pixels, self.as_json, self.ready_s = pixels, False, 0.0
        self.members = {
            "exposuremin": 0.001,
            "exposuremax": 10.0,
            "maxadu": 65535,
            "sensortype": 0,
            "binx": 2,
            "biny": 2,
        }
        self.members |= {"gain": 10, "gainmin": 0, "gainmax": 300, "startx": 5, "starty": 7}
        super().__init__()

    def answer(self, method, path, form):
        member, value = path.rpartition("/")[2], None
        if member == "startexposure":
            self.exposure_s, self.started_s = float(form["Duration"]), time.time()
        elif member == "gain" and method == "PUT":
            self.members["gain"] = int(form["Gain"])
        elif member == "imageready":
            value = time.time() > self.started_s + self.exposure_s
        elif member == "imagearray":
            columns = self.pixels(self.exposure_s).T
            if not self.as_json:
                header = struct.pack("<11i", 1, 0, 0, 0, 44, 2, 8, 2, *columns.shape, 0)
                self.sent_s = time.time()
                return "application/imagebytes", header + np.ascontiguousarray(columns, "<u2").tobytes()
            value = columns.tolist()
        body = {"Value": self.members.get(member, value), "ErrorNumber": 0, "ErrorMessage": ""}
        return "application/json", json.dumps(body).encode()


class Pwi4(StandIn):
    def __init__(self, moved=lambda totals: None):
        self.totals = dict.fromkeys(("ra", "dec", "axis0", "axis1", "path", "transverse"), 0.0)
        self.rates, self.orders, self.tracking, self.moved = dict(self.totals, axis1=0.5), 0, True, moved
        self.geometry = 0
        super().__init__()

    def answer(self, method, path, form):
        for key, value in form.items():
            axis, _, order = key.partition("_")
            self.totals[axis] = float(value) if order == "set_total_arcsec" else self.totals[axis]
            self.rates[axis] *= order != "stop_rate"
        if path == "/mount/offset":
            self.orders += 1
            self.moved(self.totals)
        said = {"is_connected": "true", "is_tracking": str(self.tracking).lower(), "is_slewing": "false"}
        said |= {"azimuth_degs": 100, "altitude_degs": 60, "dec_apparent_degs": 0, "geometry": self.geometry}
        for part, values in (("total", self.totals), ("rate", self.rates)):
            said |= {f"offsets.{axis}_arcsec.{part}": value for axis, value in values.items()}
        return "text/plain", "".join(f"mount.{key}={value}\n" for key, value in said.items()).encode()
