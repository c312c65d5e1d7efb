/* A C (or C++) program that starts Python once, to load the kernels, and then fits without it. Build it with
 *
 *     cc embed_c.c -I"$(python -c 'import fastlinreg; print(fastlinreg.get_include())')" \
 *         $(python3-config --includes --ldflags --embed)
 *
 * and run it with the environment that has fastlinreg activated. */
#include <fastlinreg.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 40, FEATURES = 2 };

int main(void) {
    flr_api flr;
    Py_Initialize();
    if (flr_import(&flr) != 0) {
        PyErr_Print();
        return 1;
    }
    PyThreadState *python = PyEval_SaveThread(); /* nothing below needs the GIL */

    double X[ROWS][FEATURES], y[ROWS], coef[FEATURES];
    for (int i = 0; i < ROWS; i++) {
        X[i][0] = 1.7e9 + i; /* Unix time */
        X[i][1] = i % 7;
        y[i] = 0.5 * i - 3 * X[i][1];
    }
    flr_data data = {ROWS, FEATURES,
                     {X, FLR_FLOAT64, sizeof X[0], sizeof X[0][0]},
                     {y, FLR_FLOAT64, sizeof y[0], 0},
                     {NULL, 0, 0, 0}};
    flr_fit fit = {coef, 0, 0, 0};
    Py_ssize_t size = flr.workspace_size(ROWS, FEATURES);
    double *work = (double *)malloc(size * sizeof(double));

    int status = flr.ols(&data, 1, &fit, work, size);
    if (status == FLR_OK)
        printf("coef %.9g %.9g, intercept %.9g, rank %zd\n", coef[0], coef[1], fit.intercept, fit.rank);
    else
        fprintf(stderr, "no fit: %s\n", flr.message(status));

    free(work);
    PyEval_RestoreThread(python);
    return Py_FinalizeEx() < 0 || status != FLR_OK;
}
