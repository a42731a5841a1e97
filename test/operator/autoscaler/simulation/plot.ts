// Each scaler's size through each trace, as an SVG that reads on a light page or a dark one.
import { ideal } from './traces.ts';

const COLOURS = { Weir: '#2f81f7', Spark: '#e16f24', HPA: '#bf4b8a' };
const GREY = '#848d97';
const [WIDTH, HEIGHT, MARGIN] = [380, 170, 40];

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;

function panel({ trace, seed, sizes }, index: number): string {
  const top =
    Math.ceil(
      Math.max(...Object.values(sizes).map((s) => s.reduce((a, b) => Math.max(a, b)))) / 10,
    ) * 10;
  const x = (second) => +((second / trace.seconds) * WIDTH).toFixed(1);
  const y = (size) => +(HEIGHT - (size / top) * HEIGHT).toFixed(1);
  const steps = (values) =>
    `M0 ${y(values[0])}${values.map((size, at) => (at > 0 && size !== values[at - 1] ? `H${x(at)}V${y(size)}` : '')).join('')}H${WIDTH}`;
  const best = Array.from({ length: trace.seconds }, (_, at) => ideal(trace.rate(at, seed)));
  const [unit, seconds] = trace.seconds > 7200 ? ['h', 3600] : ['min', 60];
  const left = MARGIN + (index % 2) * (WIDTH + 1.5 * MARGIN);
  return [
    `<g transform="translate(${left} ${1.5 * MARGIN + Math.floor(index / 2) * (HEIGHT + 1.5 * MARGIN)})">`,
    text(0, -10, trace.title, 'font-weight="bold"'),
    `<path d="${steps(best)}V${HEIGHT}H0Z" fill-opacity="0.25"/>`,
    ...[0, 0.5, 1].flatMap((share) => [
      `<path d="M0 ${y(share * top)}H${WIDTH}" stroke="${GREY}" stroke-opacity="0.3"/>`,
      text(-6, y(share * top) + 4, share * top, 'text-anchor="end"'),
      text(
        share * WIDTH,
        HEIGHT + 16,
        `${(share * trace.seconds) / seconds} ${unit}`,
        'text-anchor="middle"',
      ),
    ]),
    ...Object.entries(sizes)
      .reverse()
      .map(
        ([name, values]) =>
          `<path d="${steps(values)}" fill="none" stroke="${COLOURS[name]}" stroke-width="${name === 'Weir' ? 2 : 1}"/>`,
      ),
    '</g>',
  ].join('\n');
}

export function plot(panels): string {
  const size = `viewBox="0 0 ${2 * WIDTH + 3.5 * MARGIN} ${2 * HEIGHT + 4 * MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12" fill="${GREY}">`,
    text(MARGIN, 20, 'Executors over time. The shaded area is the ideal.'),
    ...Object.entries(COLOURS).map(([name, colour], index) =>
      text(
        WIDTH + 2.5 * MARGIN + index * 70,
        20,
        `— ${name}`,
        `fill="${colour}" font-weight="bold"`,
      ),
    ),
    ...panels.map(panel),
    '</svg>\n',
  ].join('\n');
}
