/** The load of a query that needs a second of one executor for 1,000 rows, with a 10 s trigger. */
export function loadOf(executors: number, demandExecutors: number, more = {}) {
  return {
    executors,
    arrivalRowsPerSecond: demandExecutors * 1000,
    capacityRowsPerSecond: executors * 1000,
    demandExecutors,
    backlogSeconds: 0,
    batchSeconds: (10 * demandExecutors) / executors,
    overheadSeconds: 0,
    sinkWaitSeconds: 0,
    intervalSeconds: 10,
    skew: 1,
    ...more,
  };
}

/** As Prometheus gives it when that load has lasted. */
export function figuresOf(executors: number, demandExecutors: number, more = {}) {
  return { meanDemandExecutors: demandExecutors, ...loadOf(executors, demandExecutors, more) };
}
