export const GROUPS = [
  'basics',
  'windows',
  'joins',
  'dedup',
  'refusals',
  'input',
  'process',
  'migration',
];
