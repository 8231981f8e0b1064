import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { dataFolder } from "./data-files.js";
import { listen } from "./mock-hub.js";

const SERVER = [process.env.REWARDTREE_REDIS_SERVER, "redis-server", "valkey-server"].find(
  (name) => name && !spawnSync(name, ["--version"]).error,
);
/** With characters that a URL must encode. */
export const PASSWORD = "s3cret/w@rd";

export async function until(condition) {
  const deadline = Date.now() + 120_000;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`never true: ${condition}`);
    await sleep(10);
  }
}

/** A server of this test's own, on a free loopback port. It saves nothing, so `restart` loses everything. */
export async function testRedis() {
  if (!SERVER) throw new Error("Install redis-server or valkey-server, or name one in REWARDTREE_REDIS_SERVER.");
  const probe = await listen(() => {});
  const port = Number(new URL(probe.url).port);
  await probe.close();
  const args = [
    "--bind",
    "127.0.0.1",
    "--port",
    `${port}`,
    "--save",
    "",
    "--requirepass",
    PASSWORD,
    "--dir",
    dataFolder(),
  ];
  const client = new Redis({ host: "127.0.0.1", port, password: PASSWORD, lazyConnect: true, retryStrategy: () => 50 });
  client.on("error", () => {});
  let child;
  const start = async () => {
    let log = "";
    child = spawn(SERVER, args);
    child.stdout.on("data", (text) => (log += text));
    await until(() => log.includes("Ready to accept") || child.exitCode !== null);
    if (child.exitCode !== null) throw new Error(log);
  };
  onTestFinished(() => (client.disconnect(), void child.kill("SIGKILL")));
  await start();
  const kill = () => (child.kill("SIGKILL"), once(child, "exit"));
  return { url: `redis://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`, client, kill, start };
}
