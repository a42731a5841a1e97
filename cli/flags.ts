// The flags that several commands share.
import type { Command } from 'commander';

/** Those of `PlaceFlags`. */
export function withPlaceFlags(command: Command): Command {
  return command
    .option('-n, --namespace <name>', "the query's namespace")
    .option('--context <name>', 'the kubeconfig context to use')
    .option('--kubeconfig <file>', 'the kubeconfig file to use')
    .option('--checkpoint <place>', 'a folder or a Redis URL, in place of the cluster');
}
