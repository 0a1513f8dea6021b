import { amount, isMiss, type Figure } from './figure.ts';

const ROW = 26;
const TOP = 48;
const LABEL_WIDTH = 460;
const TARGET_WIDTH = 260;
const WIDTH = 960;
/** In targets. A longer bar is cut off here. */
const LONGEST_BAR = 1.35;

function escaped(text: string): string {
  return text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** An SVG with one bar for each figure that has a target, drawn as a share of that target. */
export function chartOf(figures: readonly Figure[]): string {
  const bars = figures.flatMap((figure) => (figure.target ? { ...figure, target: figure.target } : []));
  const height = TOP + bars.length * ROW + 12;
  const line = LABEL_WIDTH + TARGET_WIDTH;
  const rows = bars.map((bar, index) => {
    const y = TOP + index * ROW;
    const width = Math.max(1, Math.round(Math.min(bar.value / bar.target, LONGEST_BAR) * TARGET_WIDTH));
    const label = `${amount(bar.value, bar.unit)} of ${amount(bar.target, bar.unit)}`;
    return [
      `<text x="${LABEL_WIDTH - 10}" y="${y + 14}" text-anchor="end">${escaped(bar.name)}</text>`,
      `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="18" fill="${isMiss(bar) ? '#d55e00' : '#0072b2'}"/>`,
      `<text x="${Math.max(LABEL_WIDTH + width, line) + 8}" y="${y + 14}">${escaped(label)}</text>`,
    ].join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    `<text x="16" y="28" font-size="15" font-weight="bold">Each figure as a share of its target (shorter is better)</text>`,
    ...rows,
    `<path d="M${line} ${TOP - 10}V${height - 10}" stroke="#000" stroke-dasharray="4 3"/>`,
    `<text x="${line}" y="${TOP - 16}" text-anchor="middle">target</text>`,
    '</svg>\n',
  ].join('\n');
}
