"""Measure a running `onmt_lmm serve` on this machine: batching, and waits behind a long request.

python scripts/serving_load.py PORT en cs sentences.en
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice
from statistics import median

from onmt_lmm.text.files import read_lines

port, source, target, path = sys.argv[1:5]
sentences = [*islice(read_lines(path), 400)]


def seconds(route, q=None):
    started, connection = time.perf_counter(), HTTPConnection("127.0.0.1", int(port))
    body = q and json.dumps({"q": q, "source": source, "target": target})
    connection.request("POST" if q else "GET", route, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    assert (reply.status, bool(reply.read())) == (200, True)
    return time.perf_counter() - started


def speed(clients):
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        [*pool.map(lambda sentence: seconds("/translate", sentence), sentences)]
    return len(sentences) / (time.perf_counter() - started)


rounds = [(speed(1), speed(20)) for _ in range(5)]
one, many = map(median, zip(*rounds))
ratios = ", ".join(f"{b / a:.2f}" for a, b in rounds)
print(f"sentences a second: {one:.0f} for 1 client, {many:.0f} for 20. Ratios: {ratios}")

with ThreadPoolExecutor(1) as pool:
    numbered = [f"{n} {text}" for n, text in zip(range(10_000), cycle(sentences))]
    long, waits = pool.submit(seconds, "/translate", numbered), []
    while not long.done():
        waits.append((seconds("/health"), seconds("/translate", sentences[0])))
        time.sleep(0.5)
print(f"10,000 sentences take {long.result():.0f} s. Meanwhile, in ms:")
for name, own in zip(("health", "one sentence"), zip(*waits)):
    print(f"{name}: median {1000 * median(own):.0f}, longest {1000 * max(own):.0f}")
