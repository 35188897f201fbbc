/* For step.py. Reads ROWS rows of outputs and inputs; prints the nanoseconds of a step, then the model's outputs. */
#include <stdio.h>
#include <time.h>

#include "plant.h"

#define PASSES 100

static REAL rows[ROWS][PLANT_OUTPUTS + PLANT_INPUTS];
static REAL outputs[ROWS][PLANT_OUTPUTS];

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * now.tv_sec + now.tv_nsec;
}

static double time_of_a_pass(void)
{
    plant_state state;
    plant_init(&state);
    double began = nanoseconds();
    for (int k = 0; k < ROWS; k++) {
        const REAL *inputs = rows[k] + PLANT_OUTPUTS;
        plant_output(&state, inputs, outputs[k]);
        plant_correct(&state, inputs, rows[k]);
        plant_step(&state, inputs);
    }
    return nanoseconds() - began;
}

int main(void)
{
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
    double least = time_of_a_pass();
    for (int pass = 1; pass < PASSES; pass++) {
        double time = time_of_a_pass();
        if (time < least) least = time;
    }
    printf("%g\n", least / ROWS);
    for (int k = 0; k < ROWS; k++) {
        for (int i = 0; i < PLANT_OUTPUTS; i++) printf("%.17g\n", outputs[k][i]);
    }
    return 0;
}
