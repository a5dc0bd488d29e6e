#!/usr/bin/env python3
"""Kills a random rank of a job at a random moment, again and again. Exits with 1 if a promise is broken.

Every survivor must have an error that names the victim within a second, and those that had joined go on in a
smaller group. The exception is a job in which no rank had joined yet: one that the victim never reached, or
that came after the others had failed, can only time out. Those jobs are counted apart.
"""

import argparse
import collections
import contextlib
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "hosts"))
from cluster import Cluster

TIMEOUT_S = 3


class Broken(Exception):
    pass


def start(soak, rank, size, seed, job, cluster, folder):
    variables = {
        "RANK": str(rank),
        "WORLD_SIZE": str(size),
        "PEERLOOM_TIMEOUT": str(TIMEOUT_S),
        "TMPDIR": folder,
    }
    variables |= {"MASTER_ADDR": cluster.addresses[0] if cluster else "127.0.0.1", "MASTER_PORT": "29399"}
    enter = []
    if cluster:
        enter = cluster.hosts[rank % len(cluster.hosts)].enter
        variables |= {"PEERLOOM_SECRET": cluster.secret}
    else:
        variables |= {"PEERLOOM_JOB": job, "LOCAL_WORLD_SIZE": str(size)}
    return subprocess.Popen(
        [*enter, soak, "survive", str(seed)],
        env=os.environ | variables,
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def named(message):
    """The ranks that an error blames, by their numbers in the job."""
    numbers = r"(\d+(?:(?:, | and | to )\d+)*)"

    def expand(text):
        runs = [[int(end) for end in part.split(" to ")] for part in re.split(", | and ", text)]
        return [rank for run in runs for rank in range(run[0], run[-1] + 1)]

    blame = re.search(rf"ranks? {numbers}(?: died|, which did not arrive)", message)
    in_job = re.search(rf"are the job's ranks? {numbers}", message[blame.end() :]) if blame else None
    ranks = expand(blame[1]) if blame else []
    return [number for rank, number in enumerate(expand(in_job[1])) if rank in ranks] if in_job else ranks


def events(text):
    return {
        what: (float(when), rest) for what, when, rest in re.findall(r"^(\w+) (\d+\.\d+) (.*)", text, re.M)
    }


def left_behind(folder):
    sockets = re.findall(r"@peerloom\S*", Path("/proc/net/unix").read_text())
    return {*os.listdir(folder), *os.listdir("/dev/shm"), *sockets}


def kill_once(soak, seed, cluster, folder):
    """Returns when the victim died, and the longest time that a survivor took to learn of it."""
    dice = random.Random(seed)
    size = dice.randint(2, 4)
    victim = dice.randrange(size)
    job = secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(start(soak, rank, size, seed, job, cluster, folder)) for rank in range(size)
        ]
        for process in ranks:
            stack.callback(process.kill)
            process.stdout.readline()
        for process in dice.sample(ranks, size):
            process.stdin.write("\n")
            process.stdin.flush()
        # Each order of magnitude is as likely, from the first steps of start-up on.
        time.sleep((0.01 if cluster else 0.001) * 200 ** dice.random())
        ranks[victim].kill()
        killed = time.monotonic()
        texts = [process.communicate(timeout=60)[0] for process in ranks]
    said = [events(text) for text in texts]
    survivors = [rank for rank in range(size) if rank != victim]
    story = f"seed {seed}: rank {victim} was killed at {killed:.6f}\n" + "\n".join(texts)
    if any(ranks[rank].returncode != 0 or "failed" not in said[rank] for rank in survivors):
        raise Broken(f"a survivor did not end well; {story}")
    joined = [rank for rank in survivors if "joined" in said[rank]]
    if any(said[rank].get("shrunk", (0, ""))[1] != str(len(joined)) for rank in joined):
        raise Broken(f"the survivors did not go on together; {story}")
    if any(victim not in named(said[rank]["failed"][1]) for rank in survivors):
        raise Broken(f"a survivor did not name the victim; {story}")
    longest = max(said[rank]["failed"][0] for rank in survivors) - killed
    if longest < 1:
        return "at work" if "joined" in said[victim] else "in start-up", longest
    if any("joined" in one for one in said):
        raise Broken(f"a survivor took {longest:.2f} s; {story}")
    return "unseen by some", longest


def main(words):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("soak", type=os.path.abspath, help="the path of the program")
    parser.add_argument("kills", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first kill")
    parser.add_argument(
        "--hosts", type=int, default=1, help="several are network namespaces, which need root"
    )
    arguments = parser.parse_args(words)
    times = collections.defaultdict(list)
    hosts = Cluster(arguments.hosts) if arguments.hosts > 1 else contextlib.nullcontext()
    with hosts as cluster, tempfile.TemporaryDirectory() as folder:
        before = left_behind(folder)
        for seed in range(arguments.seed, arguments.seed + arguments.kills):
            when, longest = kill_once(arguments.soak, seed, cluster, folder)
            times[when].append(longest)
        if new := left_behind(folder) - before:
            raise Broken(f"left behind: {sorted(new)}")
    for when, taken in sorted(times.items()):
        print(f"{len(taken)} killed {when}, and named by all within {max(taken):.2f} s")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Broken as broken:
        sys.exit(f"kills.py: {broken}")
