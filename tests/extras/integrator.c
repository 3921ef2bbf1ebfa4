/* A co-simulation FMU for FMI 2 and 3: x' = u + bias + command. It keeps to the letter of the
 * standard on inputs and the stop time. Macros add the habits of real exports, as statements:
 *   ENTER, EXIT     on entering and leaving initialisation mode
 *   STEP            in each step, before it integrates
 *   RESET, RESTORE  after either, with the state before it in `old` */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { U, BIAS, COMMAND, X, MARGIN, FLAG, TIME };
enum { OK, DISCARD = 2, ERROR };

typedef struct {
    double u, bias, command, x, margin, flag, time, stop, hidden;
    bool has_entered, has_stop, has_ended, is_early;
} Model;

static double global;

static void *instantiate(void) { return calloc(1, sizeof(Model)); }

static int experiment(Model *m, double start, bool has_stop, double stop) {
    m->time = start, m->has_stop = has_stop, m->stop = stop;
    return OK;
}
static int enter(Model *m) { m->has_entered = true; ENTER; return OK; }
static int leave(Model *m) { EXIT; return OK; }
static int reset(Model *m) { Model old = *m; *m = (Model){0}; RESET; return OK; }
static int restore(Model *m, Model *state) { Model old = *m; *m = *state; RESTORE; return OK; }
static int save(Model *m, Model **state) { *(*state = malloc(sizeof *m)) = *m; return OK; }

static int step(Model *m, double t, double h) {
    if (fabs(t - m->time) > 1e-9 || (m->has_stop && m->time + h > m->stop)) return ERROR;
    m->time += h;
    STEP;
    m->x += h * (m->u + m->bias + m->command);
    return OK;
}

static int set(Model *m, unsigned *references, size_t count, double *values) {
    for (size_t i = 0; i < count; i++) {
        if (references[i] <= COMMAND && !m->has_entered) return ERROR;
        (&m->u)[references[i]] = values[i];
    }
    return OK;
}
static int get(Model *m, unsigned *references, size_t count, double *values) {
    m->margin = 3 - m->x;
    for (size_t i = 0; i < count; i++) values[i] = (&m->u)[references[i]];
    return OK;
}

#define VALUES Model *m, unsigned *references, size_t count, double *values

void *fmi2Instantiate() { return instantiate(); }
int fmi2SetupExperiment(Model *m, int a, double b, double start, int has_stop, double stop) {
    return experiment(m, start, has_stop, stop);
}
int fmi2EnterInitializationMode(Model *m) { return enter(m); }
int fmi2ExitInitializationMode(Model *m) { return leave(m); }
int fmi2DoStep(Model *m, double t, double h) {
    int status = step(m, t, h);
    return m->has_ended ? DISCARD : status;
}
int fmi2GetBooleanStatus(Model *m, int kind, int *value) { *value = m->has_ended; return OK; }
int fmi2SetReal(VALUES) { return set(m, references, count, values); }
int fmi2GetReal(VALUES) { return get(m, references, count, values); }
int fmi2Reset(Model *m) { return reset(m); }
int fmi2GetFMUstate(Model *m, Model **state) { return save(m, state); }
int fmi2SetFMUstate(Model *m, Model *state) { return restore(m, state); }
void fmi2FreeInstance(Model *m) { free(m); }

void *fmi3InstantiateCoSimulation() { return instantiate(); }
int fmi3EnterInitializationMode(Model *m, bool a, double b, double start, bool has_stop, double stop) {
    experiment(m, start, has_stop, stop);
    return enter(m);
}
int fmi3ExitInitializationMode(Model *m) { return leave(m); }
int fmi3DoStep(Model *m, double t, double h, bool a, bool *b, bool *has_ended, bool *is_early,
               double *reached) {
    int status = step(m, t, h);
    *has_ended = m->has_ended, *is_early = m->is_early, *reached = m->time;
    return status;
}
int fmi3SetFloat64(VALUES) { return set(m, references, count, values); }
int fmi3GetFloat64(VALUES) { return get(m, references, count, values); }
int fmi3Reset(Model *m) { return reset(m); }
int fmi3GetFMUState(Model *m, Model **state) { return save(m, state); }
int fmi3SetFMUState(Model *m, Model *state) { return restore(m, state); }
void fmi3FreeInstance(Model *m) { free(m); }
