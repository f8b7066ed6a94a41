// A BullMQ application for the rescue tests: node bullmq.js ROLE SOCKET JOURNAL DB VARIANT
// Each role prints "ready", and ends when its standard input does. The journal says which jobs were made and run.
// With CLUSTER_PORT in the environment it uses the cluster on that loopback port instead.
const fs = require('fs');
const { Queue, Worker, FlowProducer } = require('bullmq');

const [role, path, journal, db, variant] = process.argv.slice(2);
const port = Number(process.env.CLUSTER_PORT);
const { Cluster } = require('ioredis');
const connection = port ? new Cluster([{ host: '127.0.0.1', port }], { redisOptions: { maxRetriesPerRequest: null } }) : { path, db: Number(db) };
const prefix = port ? '{bull}' : 'bull';
const name = variant === 'renamed' ? 'q-old' : 'q';
const note = (what, job) => fs.appendFileSync(journal, `${what} ${job}\n`);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const ended = new Promise((resolve) => process.stdin.on('end', resolve).resume());
const queue = new Queue(name, { connection, prefix });

async function add(job, options) {
  const added = await queue.add('job', { job }, options);
  note('made', job);
  return added;
}

const optionsOf = (i) => [{}, { delay: 1500 }, { priority: 1 + (i % 5) }, { removeOnComplete: true }][i % 4];
const startWorker = (run, options) =>
  new Worker(name, run, { connection, prefix, concurrency: 2, stalledInterval: 500, drainDelay: 1, maxStalledCount: 10, ...options });
const finish = async (job) => note('ran', job.data.job);

const roles = {
  // fill leaves jobs of every kind, two of them running. Their worker dies with it.
  async fill() {
    let running = 0;
    await add('running-1');
    await add('running-2');
    startWorker(() => new Promise(() => running++), { lockDuration: 2000 });
    while (running < 2) await sleep(10);
    if (variant === 'parents') {
      const parent = await add('parent', { delay: 1500 });
      await add('child', { parent: { id: parent.id, queue: queue.qualifiedName } });
    }
    if (variant !== 'plain') {
      const node = (job, children) => ({ name: 'job', queueName: name, data: { job }, children });
      await new FlowProducer({ connection, prefix }).add(node('flow', [node('flow-a'), node('flow-b')]));
      ['flow', 'flow-a', 'flow-b'].forEach((job) => note('made', job));
    }
    for (let i = 0; i < 120; i++) await add(`old-${i}`, optionsOf(i));
    console.log('ready');
    await ended;
  },
  // load goes on producing and working.
  async load() {
    let stopped = false;
    ended.then(() => (stopped = true));
    const worker = startWorker(async (job) => sleep(20).then(() => finish(job)));
    for (let i = 0; !stopped; i++) {
      await add(`new-${i}`, optionsOf(i));
      if (i === 40) console.log('ready');
      await sleep(i < 40 ? 0 : 10);
    }
    await worker.close();
  },
  async drain() {
    const worker = startWorker(finish, { concurrency: 8 });
    console.log('ready');
    await ended;
    await worker.close();
  },
};
roles[role]().then(() => process.exit(0));
