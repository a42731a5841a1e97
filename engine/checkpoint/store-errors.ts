// The errors that every kind of store has in common. The runtime matches on their reasons.
import { WeirError } from '../errors.ts';

export function checkpointMissing(id: string, place: string): WeirError {
  const message =
    `Checkpoint ${id} is missing from ${place}: all or part of it was deleted, flushed or lost. ` +
    'Bring its data back, or delete the checkpoint to start from nothing.';
  return new WeirError('permanent', 'CheckpointMissing', message);
}

export function unknownLayout(id: string, place: string): WeirError {
  const message = `Checkpoint ${id} in ${place} was made by a newer release of Weir. Use that release.`;
  return new WeirError('permanent', 'CheckpointTooNew', message);
}

export function leaseLost(id: string): WeirError {
  const message = `This executor no longer holds the lease of checkpoint ${id}.`;
  return new WeirError('transient', 'LeaseLost', message);
}

export function headMoved(id: string): WeirError {
  const message = `The head of checkpoint ${id} is not the commit that this one builds on.`;
  return new WeirError('transient', 'HeadMoved', message);
}

export function durabilityUnavailable(cause: string): WeirError {
  const message = `${cause}, or choose another checkpoint.durability.`;
  return new WeirError('permanent', 'DurabilityUnavailable', message);
}

export function storeFull(message: string): WeirError {
  return new WeirError('waiting', 'StoreFull', message);
}
