export { eventually } from '../../scripts/cluster/wait.ts';

/** Set-up that the tests of a file share: it runs when the first of them asks, and so not at all if they are skipped. */
export function lazily<T>(start: () => Promise<T>): () => Promise<T> {
  let started: Promise<T> | undefined;
  return () => (started ??= start());
}
