/** For a process that goes on to serve: it learns a program's release, and loads none of the code that reads one. */
import type { Release } from '../api/release.ts';
import { runScript } from '../server/child-script.ts';
import type { Tool } from './advice.ts';

export type ClientBinary =
  | { readonly release: Release; readonly doubt?: string | undefined; readonly tool?: Tool | undefined }
  /** `cause` is one line that reads well after the path and a colon. */
  | { readonly release?: undefined; readonly cause: string };

const TIMEOUT_MS = 300_000;

/** `path` is a program. It may also be a folder or an image archive, if the clients in it are of one release. */
export async function readClientBinary(path: string): Promise<ClientBinary> {
  return (await runScript('client-binary-reader', import.meta.url, path, TIMEOUT_MS)) as ClientBinary;
}
