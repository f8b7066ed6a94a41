"""An RQ application for the rescue tests, with the arguments and the roles of bullmq.js."""
import sys
import threading
import time
from datetime import timedelta

from redis import Redis
from rq import Queue, SimpleWorker
from rq.scheduler import RQScheduler

role, path, journal, db, variant = sys.argv[1:]
redis = Redis(unix_socket_path=path, db=int(db))
queue = Queue(connection=redis)


def note(what, job):
    with open(journal, "a") as out:
        out.write(f"{what} {job}\n")


def run(job):
    if job == "running":
        # This worker outlives the flush, since RQ waits a minute before it takes a job from a dead one.
        print("ready", flush=True)
        sys.stdin.read()
    note("ran", job)


def add(job, i=0, **options):
    if i % 4 == 1:
        added = queue.enqueue_in(timedelta(seconds=1), "rq_app.run", job)
    else:
        added = queue.enqueue("rq_app.run", job, at_front=i % 4 == 2, **options)
    note("made", job)
    return added


def work(**options):
    SimpleWorker([queue], connection=redis).work(burst=True, logging_level="CRITICAL", **options)


def work_until(ended):
    scheduler = RQScheduler([queue], connection=redis, logging_level="CRITICAL")
    while not ended.is_set():
        scheduler.prepare_registries([queue.name])
        scheduler.enqueue_scheduled_jobs()
        work(max_jobs=5)
        time.sleep(0.02)


def produce(ended):
    i = 0
    while not ended.is_set():
        add(f"new-{i}", i)
        if (i := i + 1) == 20:
            print("ready", flush=True)
        time.sleep(0.02)


def main():
    if role == "fill":
        for i in range(50):
            add(f"old-{i}", i)
        add("child", depends_on=add("parent"))
        add("running", 2)
        return work(max_jobs=1)
    ended = threading.Event()
    threading.Thread(target=lambda: (sys.stdin.read(), ended.set()), daemon=True).start()
    if role == "load":
        threading.Thread(target=produce, args=[ended]).start()
    else:
        print("ready", flush=True)
    work_until(ended)


if __name__ == "__main__":
    main()
