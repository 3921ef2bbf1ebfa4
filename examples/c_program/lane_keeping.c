/* A car keeps its lane by camera, in a crosswind. docs/programs.md gives the protocol.
 * It is a kinematic bicycle that steers by its camera's lateral offset and its heading, with a lag
 * of 0.3 s, and holds the centre when undisturbed. It fails when it leaves its lane.
 * Build it in this folder:  cc -O2 -o lane_keeping lane_keeping.c -lm */
#include <math.h>
#include <stdio.h>

#define DT 0.1
#define WHEELBASE 2.8
#define MARGIN 0.85 /* half of a 3.5 m lane, less half of a 1.8 m car */

typedef struct { double speed, x, y, heading, steering; } Car;

static void advance(Car *car, double push, double camera_error) {
    double wanted = -0.004 * (car->y + camera_error) - 0.15 * car->heading;
    car->steering += (wanted - car->steering) * DT / 0.3;
    car->heading += DT * (car->speed * tan(car->steering) / WHEELBASE + push / car->speed);
    car->x += DT * car->speed * cos(car->heading);
    car->y += DT * car->speed * sin(car->heading);
}

int main(void) {
    char line[256];
    long id;
    int version;
    double speed, push, camera_error;
    Car car = {0};

    while (fgets(line, sizeof line, stdin)) { /* the end of input means: exit */
        if (sscanf(line, "{\"id\":%ld,\"type\":\"start\",\"protocol\":%d", &id, &version) == 2) {
            printf("{\"id\":%ld,\"time_step\":%.17g,\"units\":"
                   "{\"x\":\"m\",\"y\":\"m\",\"heading\":\"rad\",\"distance\":\"m\"}}\n", id, DT);
        } else if (sscanf(line, "{\"id\":%ld,\"type\":\"reset\",\"initial_state\":[%lf]",
                          &id, &speed) == 2) {
            car = (Car){.speed = speed};
            printf("{\"id\":%ld}\n", id);
        } else if (sscanf(line, "{\"id\":%ld,\"type\":\"step\",\"action\":[%lf,%lf]",
                          &id, &push, &camera_error) == 3) {
            advance(&car, push, camera_error);
            double distance = MARGIN - fabs(car.y);
            printf("{\"id\":%ld,\"failed\":%s,\"distance\":%.17g,"
                   "\"signals\":{\"x\":%.17g,\"y\":%.17g,\"heading\":%.17g}}\n",
                   id, distance <= 0 ? "true" : "false", distance, car.x, car.y, car.heading);
        } else {
            fprintf(stderr, "cannot read the request %s", line);
            return 1;
        }
        fflush(stdout);
    }
    return 0;
}
