// Makes and runs BullMQ jobs: node -e THIS SOCKET JOBS VARIANT
const { Queue, Worker } = require('bullmq');

const [path, jobs, variant] = [process.argv[1], Number(process.argv[2]), Number(process.argv[3])];
const connection = { path };
const name = ['mail', 'image-processing'][variant];
const text = (i) => `order ${i} `.repeat([3, 30][variant]);
const optionsOf = (i) => [{}, { delay: 20 }, { priority: 1 + (i % 5) }, { removeOnComplete: true }, { attempts: 2 }][i % 5];

async function main() {
  const queue = new Queue(name, { connection });
  const run = async (job) => {
    if (job.data.i % 50 === 4 && job.attemptsMade === 0) throw new Error('try again');
    return { sent: job.data.i };
  };
  const worker = new Worker(name, run, { connection, concurrency: 50, removeOnComplete: variant ? { count: 5000 } : undefined });
  let completed = 0;
  const done = new Promise((resolve) => worker.on('completed', () => ++completed === jobs && resolve()));
  for (let first = 0; first < jobs; first += 500) {
    const numbers = Array.from({ length: Math.min(500, jobs - first) }, (_, i) => first + i);
    await queue.addBulk(numbers.map((i) => ({ name: 'job', data: { i, text: text(i) }, opts: optionsOf(i) })));
  }
  await done;
  await worker.close();
  await queue.close();
}
main();
