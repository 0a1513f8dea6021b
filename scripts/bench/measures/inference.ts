import { PROTOBUF } from '../../cluster/client.ts';
import type { Caller } from '../caller.ts';
import { callerOf, startOurs } from '../contenders.ts';
import { ratioOf } from '../costs.ts';
import { median, rounded, type Bench, type Figure } from '../figure.ts';
import { createNode } from '../sample-node.ts';

const OPERATOR = 'manager/v0.0.0 (linux/amd64) kubernetes/$Format';
const MARK = 'edit-';
const TURNS = 200;
const WARM_UP_ROUNDS = 5;

/** What inference costs a current operator, whose protobuf proves nothing. */
export async function inference(bench: Bench): Promise<Figure[]> {
  const path = await createNode(bench.cluster);
  await bench.cluster.admin.change(path, { metadata: { annotations: { 'example.com/edit': `${MARK}000000` } } });
  const inferring = callerOf(bench, await startOurs(bench), OPERATOR);
  const passing = callerOf(bench, await startOurs(bench, { args: ['--unidentified', 'pass'] }), OPERATOR);
  // The server's own protobuf is what a current Go client sends.
  let node = await passing.bytes('GET', path, undefined, PROTOBUF);
  let edits = 0;

  async function put(caller: Caller): Promise<number> {
    node.write(String(++edits).padStart(6, '0'), node.indexOf(MARK) + MARK.length);
    const start = performance.now();
    node = await caller.bytes('PUT', path, node, PROTOBUF);
    return performance.now() - start;
  }

  const [on, off]: [number[], number[]] = [[], []];
  for (let round = -WARM_UP_ROUNDS; round < bench.rounds; round++) {
    const turns: [number, number][] = [];
    while (turns.length < TURNS) turns.push([await put(inferring), await put(passing)]);
    if (round < 0) continue;
    on.push(median(turns.map(([time]) => time)));
    off.push(median(turns.map(([, time]) => time)));
  }
  return [
    {
      name: "An unidentified current client's protobuf PUT, to the same with `--unidentified pass`",
      value: ratioOf(on, off),
      unit: '×',
      target: 1.1,
      detail: `${rounded(median(on))} ms; passed ${rounded(median(off))} ms`,
    },
  ];
}
