"""Load a JSON Lines export into one hash of Redis or Valkey, and switch to it in one step.

    REDIS_URL=redis://127.0.0.1:6379 python conf/serving/load_redis.py lists.jsonl NAME

`HGET NAME ID` then gives that id's line of the export.
"""

import json
import os
import sys
import uuid
from itertools import islice

import redis

BATCH = 1000
ABANDONED_SECONDS = 3600


def load(server: redis.Redis, path: str, name: str) -> int:
    """Readers see the earlier lists until all of the new ones are in. Returns their number."""
    # The braces put both hashes into one slot of a Redis cluster.
    staging, count = f"{{{name}}}:loading:{uuid.uuid4().hex}", 0
    try:
        with open(path, encoding="utf-8") as file:
            while lines := list(islice(file, BATCH)):
                lists = {next(iter(json.loads(line).values())): line.strip() for line in lines}
                batch = server.pipeline()
                batch.hset(staging, mapping=lists)
                batch.expire(staging, ABANDONED_SECONDS)
                batch.execute()
                count += len(lines)
        if server.hlen(staging) != count:
            raise SystemExit(f"{path} is not one list for each id, or Redis evicted some of them.")
        switch = server.pipeline(transaction=True)
        switch.unlink(name)
        if count:
            switch.rename(staging, name)
            switch.persist(name)
        switch.execute()
    finally:
        server.unlink(staging)
    return count


if __name__ == "__main__":
    export, hash_name = sys.argv[1:]
    loaded = load(redis.Redis.from_url(os.environ["REDIS_URL"]), export, hash_name)
    print(f"{hash_name} holds {loaded:,} lists.")
