import type { Target } from './target.ts';
import { audit } from './targets/audit.ts';
import { BODY_TARGETS } from './targets/bodies.ts';
import { engine } from './targets/engine.ts';
import { FILE_TARGETS } from './targets/files.ts';
import { http } from './targets/http.ts';
import { IMAGE_TARGETS } from './targets/images.ts';
import { PROGRAM_TARGETS } from './targets/programs.ts';
import { text } from './targets/texts.ts';
import { review } from './targets/webhook.ts';

/** To fuzz another parser, add a target here. One for a line of text is a row in targets/texts.ts. */
export const TARGETS: Readonly<Record<string, Target>> = {
  ...BODY_TARGETS,
  ...FILE_TARGETS,
  ...PROGRAM_TARGETS,
  ...IMAGE_TARGETS,
  audit,
  text,
  engine,
  review,
  http,
};
