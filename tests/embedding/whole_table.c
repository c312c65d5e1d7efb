/* Calls every function of the header, with good and bad arguments, and from several threads at once. */
#include <fastlinreg.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(claim) ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #claim), exit(1)))
#define NEAR(a, b) CHECK(fabs((a) - (b)) <= 1e-12 * (1 + fabs((double)(b))))

static flr_api flr;
static const int32_t X[2][4] = {{-1, -1, 1, 1}, {9, 11, 9, 11}}; /* by columns */
static const float y[4] = {0, 1, 6, 7};
static const flr_data DATA = {4, 2, {X, FLR_INT32, 4, 16}, {y, FLR_FLOAT32, 4, 0}, {NULL, 0, 0, 0}};

static void *fit_often(void *unused) {
    Py_ssize_t size = flr.workspace_size(4, 2);
    double *work = malloc(size * sizeof(double)), coef[2];
    flr_fit fit = {coef, 0, 0, 0};
    for (int alpha = 0; alpha < 2000; alpha++) {
        CHECK(flr.ridge(&DATA, alpha, 1, &fit, work, size) == FLR_OK);
        NEAR(coef[0], 12.0 / (4 + alpha));
        NEAR(fit.intercept, 3.5 - 10 * 2.0 / (4 + alpha));
    }
    free(work);
    return unused;
}

static void check_fits(double *work, Py_ssize_t size) {
    double coef[2], weights[4] = {0, 0, 0, 0};
    flr_fit fit = {coef, 0, 0, 0};
    flr_data data = DATA;
    CHECK(flr.ols(&data, 1, &fit, work, size) == FLR_OK && fit.rank == 2);
    CHECK(flr.ols(&data, 1, &fit, work, 10) == FLR_SMALL_WORKSPACE);
    CHECK(flr.ols(&data, 1, &fit, NULL, size) == FLR_SMALL_WORKSPACE);
    CHECK(flr.ols(NULL, 1, &fit, work, size) == FLR_BAD_ARGUMENT);
    CHECK(flr.ols(&data, 1, NULL, work, size) == FLR_BAD_ARGUMENT);
    CHECK(flr.ridge(&data, NAN, 1, &fit, work, size) == FLR_BAD_ARGUMENT);
    data.weights = (flr_array){weights, FLR_FLOAT64, 8, 0};
    CHECK(flr.ols(&data, 1, &fit, work, size) == FLR_NO_WEIGHT);
    weights[2] = -1;
    CHECK(flr.ols(&data, 1, &fit, work, size) == FLR_BAD_VALUE);
    data.X.row_stride = 3;
    CHECK(flr.ols(&data, 1, &fit, work, size) == FLR_BAD_ARGUMENT);
    NEAR(coef[0], 3); /* no failure wrote anything */
    NEAR(coef[1], 0.5);
    NEAR(fit.rss, 0);
}

static void check_moments(double *work, Py_ssize_t size) {
    double *all = calloc(flr.moments_size(2), 8), *rest = calloc(flr.moments_size(2), 8);
    double weight, means[3], products[3][3], rcond;
    flr_data data = DATA;
    CHECK(flr.read_moments(all, 2, &weight, means, products[0]) == FLR_NO_WEIGHT);
    data.rows = 1;
    CHECK(flr.add_moments(all, &data, work, size) == FLR_OK);
    data.rows = 3, data.X.data = &X[0][1], data.y.data = y + 1;
    CHECK(flr.add_moments(rest, &data, work, size) == FLR_OK);
    CHECK(flr.merge_moments(all, rest, 2, work, size) == FLR_OK);
    CHECK(flr.read_moments(all, 2, &weight, means, products[0]) == FLR_OK);
    NEAR(weight, 4);
    NEAR(means[1], 10);
    NEAR(products[2][2], 37);
    CHECK(flr.cholesky(products[0], 2, sizeof products[0], &rcond, work, size) == FLR_OK);
    CHECK(flr.cholesky_solve(products[0], 2, sizeof products[0], products[2], work, size) == FLR_OK);
    NEAR(rcond, 1);
    NEAR(products[2][0], 3);
    NEAR(products[2][1], 0.5);
    products[1][1] = -1;
    CHECK(flr.cholesky(products[0], 2, sizeof products[0], NULL, work, size) == FLR_NOT_POSITIVE);
    free(all);
    free(rest);
}

int main(void) {
    pthread_t threads[4];
    Py_Initialize();
    CHECK(flr_import(&flr) == 0 && flr.api_version() == FLR_API_VERSION);
    CHECK(strstr(flr.message(FLR_SMALL_WORKSPACE), "workspace"));
    Py_ssize_t size = flr.workspace_size(4, 2);
    double *work = malloc(size * sizeof(double));
    check_fits(work, size);
    check_moments(work, size);
    free(work);
    /* This thread keeps the GIL, so a function that wanted it would hang. */
    for (int t = 0; t < 4; t++) CHECK(pthread_create(threads + t, NULL, fit_often, NULL) == 0);
    for (int t = 0; t < 4; t++) pthread_join(threads[t], NULL);
    puts("done");
    return 0;
}
