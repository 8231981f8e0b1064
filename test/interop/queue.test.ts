import { cpSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { flagName } from "../../src/base/names.js";
import { collectLatent, collectResponses, collectShotBeams, collectShots, worker } from "../../src/index.js";
import { startCli } from "../support/cli.js";
import {
  everythingIn,
  latentTask,
  listening,
  responsesTask,
  setsIn,
  shotTask,
  textOf,
} from "../support/collections.js";
import { timeless, withSelector } from "../support/collections.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { questionsIn, SMALL, sums } from "../support/latent.js";
import { MockHub } from "../support/mock-hub.js";
import { mockServer, sendJson, vllmCompletion, withKeys } from "../support/mock-server.js";
import { withJson } from "../support/model-folders.js";
import { PASSWORD, testRedis, until } from "../support/redis.js";

const SECRET = PASSWORD.slice(0, 6);
const flags = (options) => Object.entries(options).flatMap(([key, value]) => [flagName(key), value]);
const jobOn = (client) => until(async () => (await client.keys("*:offer"))[0]?.replace(/offer$/, ""));

/** Runs a library function until `stop`, or until the test ends. */
function background(command, options) {
  const [controller, { said, onProgress }] = [new AbortController(), listening()];
  const result = command({ ...options, onProgress, signal: controller.signal });
  const ended = result.catch(() => {});
  const stop = () => (controller.abort(), ended);
  onTestFinished(stop);
  return { result, said, stop };
}
const startWorker = (options) => background(worker, { threads: 1, ...options });

test("with the server, the coordinator and a worker each killed, every item is there once, as in a single run", async () => {
  const [redis, out, total] = [await testRedis(), dataFolder(), 40];
  const task = latentTask(sums(total).with(2, { question: "long ".repeat(600), gold: "1" }));
  const single = await collectLatent({ ...task, out: dataFolder() });
  const saved = () => readdirSync(out).filter((name) => name.startsWith("question_")).length;
  const afterMore = async () => {
    const before = saved();
    await until(() => saved() >= before + 5);
  };
  const coordinate = () => startCli(["collect", "latent", ...flags({ ...task, out, queue: redis.url }), "--json"]);
  const workers = [0, 1].map(() =>
    startCli(["worker", ...flags({ queue: redis.url, model: task.model, threads: 1, lease: 2 })]),
  );
  const [victim, survivor] = workers.map(({ child }) => child);
  await until(async () => (await redis.client.client("LIST")).trim().split("\n").length >= 3);
  const first = coordinate();
  const job = await jobOn(redis.client);

  await afterMore();
  expect((await redis.client.keys(`${job}item-*`)).filter((key) => !key.endsWith(":lock")).length).toBeLessThanOrEqual(
    4,
  );
  await redis.kill();
  await sleep(300);
  await redis.start();

  await afterMore();
  first.child.kill("SIGKILL");
  const before = await first.finished;
  expect([before.signal, before.stderr]).toEqual(["SIGKILL", expect.stringContaining("The queue is back")]);
  const second = coordinate();

  // The victim is frozen until it is seen to hold an item, so the kill is sure to lose one.
  const activeWhenFrozen = (child) => (
    child.kill("SIGSTOP"),
    sleep(30).then(() => redis.client.lrange(`${job}active`, 0, -1))
  );
  const held = await activeWhenFrozen(survivor);
  const isNew = (id) => !held.includes(id);
  await until(async () => {
    if (!(await redis.client.lrange(`${job}active`, 0, -1)).some(isNew)) return false;
    if ((await activeWhenFrozen(victim)).some(isNew)) return true;
    victim.kill("SIGCONT");
  });
  victim.kill("SIGKILL");
  survivor.kill("SIGCONT");
  expect(saved()).toBeLessThan(total - 1);

  const { status, stdout, stderr } = await second.finished;
  expect(status, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ questions: total - 1, failures: single.failures });
  expect(single.failures).toEqual([{ index: 2, reason: expect.stringContaining("the model has 512") }]);
  expect(saved()).toBe(total - 1);
  expect(await questionsIn(out)).toEqual(await questionsIn(single.out));

  survivor.kill("SIGTERM");
  const ends = await Promise.all(workers.map(({ finished }) => finished));
  expect(ends.map(({ status, signal }) => status ?? signal)).toEqual(["SIGKILL", 143]);
  await until(async () => (await redis.client.dbsize()) === 0);
  expect(JSON.stringify([before, stdout, stderr, ends]) + everythingIn(out)).not.toContain(SECRET);
});

describe("through the queue, a command gives what it gives alone", () => {
  test("collect responses, with a local student and teacher", async () => {
    const [{ url: queue }, task] = [await testRedis(), { ...responsesTask(), precision: "f32" }];
    const alone = await collectResponses({ ...task, out: dataFolder() });
    const copy = dataFolder();
    cpSync(task.student, copy, { recursive: true });
    startWorker({ queue, model: copy, teacher: task.teacher });
    const { out } = await collectResponses({ ...task, out: dataFolder(), queue });
    expect(setsIn(out)).toEqual(setsIn(alone.out));
    expect(await collectResponses({ ...task, out })).toMatchObject({ skipped: 5 });
  });

  test("collect shot-beams, whose images are sent once each", async () => {
    const [{ url: queue, client }, task] = [
      await testRedis(),
      { ...shotTask({ pictured: true }), allowSameImage: true },
    ];
    const alone = await collectShotBeams({ ...task, out: dataFolder() });
    const sent = [];
    const monitor = (await client.monitor()).on("monitor", (_time, args) => sent.push(args.join(" ")));
    onTestFinished(() => monitor.disconnect());
    startWorker({ queue, model: task.model });
    const { file } = await collectShotBeams({ ...task, out: dataFolder(), queue });
    expect(textOf(file)).toBe(textOf(alone.file));
    expect(sent.filter((line) => /^set \S+:file:/i.test(line))).toHaveLength(3);
    expect(sent.filter((line) => /^getrange /i.test(line))).toHaveLength(3);
    expect(sent.join()).not.toContain("fixtures");
  });

  test("collect shot-beams on a server, although the queue loses the images", async () => {
    withKeys();
    const { url: queue, client } = await testRedis();
    const { url: endpoint } = await mockServer(({ body }) =>
      vllmCompletion(
        body,
        () => "sea",
        (word) => -JSON.stringify(body).length / 1e4 / word.length,
      ),
    );
    const task = { ...shotTask({ pictured: true }), model: "tiny", endpoint, sampleNum: 2, allowSameImage: true };
    const alone = await collectShotBeams({ ...task, out: dataFolder() });
    const { result } = background(collectShotBeams, { ...task, out: dataFolder(), queue });
    const job = await jobOn(client);
    await until(async () => (await client.llen(`${job}wait`)) === 2);
    await client.del(await client.keys(`${job}file:*`));
    startWorker({ queue, endpoint });
    expect(textOf((await result).file)).toBe(textOf(alone.file));
    expect(textOf(alone.file)).toContain("infoscore");
  });

  test("collect shots", async () => {
    const [{ url: queue }, task, out] = [await testRedis(), shotTask(), dataFolder()];
    const start = await withSelector(task);
    cpSync(join(start, "model_cpk"), join(out, "model_cpk"), { recursive: true });
    const alone = await collectShots({ ...task, out: start });
    const { said } = startWorker({ queue, model: task.model });
    expect(timeless((await collectShots({ ...task, out, queue })).file)).toBe(timeless(alone.file));
    expect(said()).toMatch(/collect shot-beams[^]*collect shots/);
    expect(everythingIn(out)).not.toContain(SECRET);
    expect(await collectShots({ ...task, out })).toMatchObject({ modelCalls: 0 });
  });

  test("collect shots from nothing, whose validation the workers answer too", async () => {
    const [{ url: queue }, task] = [await testRedis(), shotTask()];
    const alone = await collectShots({ ...task, out: dataFolder() });
    const { said } = startWorker({ queue, model: task.model });
    const { file, validation } = await collectShots({ ...task, out: dataFolder(), queue });
    expect([timeless(file), validation]).toEqual([timeless(alone.file), alone.validation]);
    expect(said()).toContain("validate selector");
  });

  test("collect latent with the caller's grader, on a worker that takes the job's hub model", async () => {
    const { url: queue } = await testRedis();
    await using hub = await MockHub.start();
    hub.addModel("org/tiny", SMALL.model);
    for (const [name, value] of Object.entries(hub.environment(dataFolder()))) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { stop } = startWorker({ queue });
    for (const more of [{ enableMerging: true, mergeThreshold: 0 }, { method: "baseline" }, { latentSteps: 0 }]) {
      const task = {
        ...latentTask(sums(2)),
        model: "org/tiny",
        grader: ({ response }) => response.length % 2 === 0,
        ...more,
      };
      const alone = await collectLatent({ ...task, out: dataFolder() });
      const { out } = await collectLatent({ ...task, out: dataFolder(), queue });
      expect(await questionsIn(out)).toEqual(await questionsIn(alone.out));
    }
    await stop();
  });
});

test("a worker uses its own server and key, and hands its items back if that server refuses it", async () => {
  withKeys();
  const { url: queue, client } = await testRedis();
  const [theirs, own] = [await mockServer(), await mockServer()];
  const broken = await mockServer((_post, response) => sendJson(response, 401, { error: "no" }));
  const { data } = responsesTask();
  const task = { data, studentEndpoint: `${theirs.url}?key=their-long-key`, teacherEndpoint: theirs.url, samples: 2 };
  const alone = await collectResponses({ ...task, out: dataFolder() });
  const asked = theirs.posts.length;

  const { result } = background(collectResponses, { ...task, out: dataFolder(), queue });
  expect(await client.get(`${await jobOn(client)}offer`)).not.toMatch(/127\.0\.0\.1|long-key/);
  expect(await refusal(worker({ queue }))).toContain("takes no address from a job");
  expect(await refusal(worker({ queue, endpoint: own.url, model: "other" }))).toContain('name "other"');
  await expect(worker({ queue, endpoint: broken.url, teacherEndpoint: broken.url })).rejects.toThrow("401");
  expect(await worker({ queue, endpoint: own.url, teacherEndpoint: own.url, maxIdle: 0 })).toEqual({
    items: 5,
    failed: 0,
  });
  expect(setsIn((await result).out)).toEqual(setsIn(alone.out));
  expect(theirs.posts).toHaveLength(asked);
});

test("a worker grows soft trees when the coordinator does", async () => {
  const { url: queue } = await testRedis();
  const task = { ...latentTask(sums(2)), latentFeedback: "soft" };
  const single = await collectLatent({ ...task, out: dataFolder() });
  startWorker({ queue, model: task.model });
  const shared = await collectLatent({ ...task, out: dataFolder(), queue });
  expect(await questionsIn(shared.out)).toEqual(await questionsIn(single.out));
});

test("a worker that does not fit the job is refused, and takes no item", async () => {
  const { url: queue, client } = await testRedis();
  const coordinator = background(collectLatent, { ...latentTask(), out: dataFolder(), queue });
  const job = await jobOn(client);
  const refused = (options) => refusal(worker({ queue, threads: 1, ...options }));
  expect(await refused({ model: "test/fixtures/models/qwen3" })).toMatch(/another model than the job.*fingerprint/);
  expect(await refused({ model: SMALL.model, precision: "f32" })).toContain("f32, and the job's is q8");
  expect(await refused({})).toContain("name it with --model");
  const reworded = withJson(SMALL.model, "tokenizer_config.json", { chat_template: "{{ messages[0].content }}" });
  expect(await refused({ model: reworded })).toContain("another tokenizer, chat template");
  await until(() => coordinator.said().match(/Refused the worker/g)?.length === 4);
  expect([await client.llen(`${job}wait`), await client.llen(`${job}active`)]).toEqual([4, 0]);
  const offer = JSON.parse(await client.get(`${job}offer`));
  await coordinator.stop();
  expect(await client.dbsize()).toBe(0);

  const offering = async (changes) => {
    await client.zadd("rewardtree:jobs", Date.now(), job.split(":")[1]);
    await client.set(`${job}offer`, JSON.stringify({ ...offer, ...changes }));
  };
  await offering({ formatVersion: 99 });
  expect(await refused({ model: SMALL.model })).toContain("format version is 99");
  await offering({ kind: "train reward" });
  expect(await refused({ model: SMALL.model })).toContain('cannot do "train reward"');
  await offering({ settings: { ...offer.settings, model: SMALL.model } });
  await expect(worker({ queue })).rejects.toThrow("not valid");
  for (const hub of [SMALL.model, resolve(SMALL.model), `${SMALL.model}@${"0".repeat(40)}`]) {
    await offering({ model: { ...offer.model, hub } });
    expect(await refused({})).toContain("not a whole model on the hub");
  }
});

test("a damaged reply fails its item alone, a stray one is dropped, and abandoned jobs are removed", async () => {
  withKeys();
  const [{ url: queue, client }, server] = [await testRedis(), await mockServer()];
  await client.zadd("rewardtree:jobs", 0, "0".repeat(16));
  await client.set(`rewardtree:${"0".repeat(16)}:meta`, "old");
  const task = { data: responsesTask().data, studentEndpoint: server.url, teacherEndpoint: server.url, samples: 1 };
  const { result } = background(collectResponses, { ...task, out: dataFolder(), queue });
  const name = (await jobOn(client)).split(":")[1];
  const options = { prefix: "rewardtree", connection: client.duplicate({ maxRetriesPerRequest: null }) };
  const strays = new Queue(name, options);
  await strays.add("item", { index: 1, isStray: true }, { jobId: "item-1-earlier", lifo: true });
  const reply = (text) => {
    const sample = { text, temperature: 0.6, truncated: false };
    return { output: { students: [sample], teacher: sample }, warnings: [] };
  };
  const other = new Worker(
    name,
    async ({ data }) => reply(data.isStray ? "stray" : data.index === 3 ? 7 : "fine"),
    options,
  );
  other.on("error", () => {});
  const { out, failures, prompts } = await result;
  await Promise.all([other.close(true), strays.close()]);
  options.connection.disconnect();
  expect([prompts, failures]).toEqual([4, [{ index: 3, reason: expect.stringContaining("students.0.text") }]]);
  expect(everythingIn(out)).not.toContain("stray");
  expect(await client.keys(`*${"0".repeat(16)}*`)).toEqual([]);
});

test("an item that three workers have died on is reported, and not run again", async () => {
  const { url: queue, client } = await testRedis();
  const { result } = background(collectLatent, { ...latentTask(sums(2)), out: dataFolder(), queue });
  const job = await jobOn(client);
  const connection = client.duplicate({ maxRetriesPerRequest: null });
  const dying = new Worker(job.split(":")[1], null, { prefix: "rewardtree", connection, lockDuration: 1 });
  const { id } = await until(() => dying.getNextJob("token", { block: false }));
  await client.hset(job + id, "stc", 2); // BullMQ's count of earlier stalls.
  await dying.close(true).finally(() => connection.disconnect());
  startWorker({ queue, model: SMALL.model, lease: 1 });
  expect(await result).toMatchObject({
    questions: 1,
    failures: [{ index: 0, reason: "3 workers were lost while they had it." }],
  });
});

test("a wrong password, a wrong database and a missing server each get one message without the password", async () => {
  const { url, kill } = await testRedis();
  expect(await refusal(worker({ queue: url.replace(SECRET, "wrong1") }))).toMatch(/refuses this login(?![^]*wrong1)/);
  await expect(worker({ queue: `${url}/999` })).rejects.toThrow("out of range");
  vi.stubEnv("REWARDTREE_QUEUE_PASSWORD", PASSWORD);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await worker({ queue: url.replace(/:[^/]*@/, ""), maxIdle: 0 })).toEqual({ items: 0, failed: 0 });
  await kill();
  await expect(worker({ queue: url })).rejects.toThrow(/^Cannot use the queue at redis:\/\/127\.0\.0\.1:\d+ /);
});
