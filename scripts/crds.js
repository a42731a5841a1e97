// Writes the CustomResourceDefinitions from the compiled schemas.
import { writeFileSync } from 'node:fs';
import { generatedFiles } from '../dist/crds/definition.js';

for (const [path, text] of generatedFiles()) writeFileSync(path, text);
