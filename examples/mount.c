/* Apply slr-tracker's corrections to your own mount: cc mount.c -o mount -lzmq -lcjson && ./mount [ADDRESS [TARGET]] */
#include <cjson/cJSON.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

/* Put your mount's call here. These are totals, not steps, and angles on the sky. */
static void set_total_offset(double axis1_arcsec, double axis2_arcsec) {
    printf("%.3f %.3f\n", axis1_arcsec, axis2_arcsec);
    fflush(stdout);
}

/* Times always have the same form, so they compare as text. */
static int is_ahead(const char *utc) {
    struct timespec now;
    char text[48];
    timespec_get(&now, TIME_UTC);
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime(&now.tv_sec));
    snprintf(text + length, sizeof text - length, ".%06ldZ", now.tv_nsec / 1000);
    return utc && strcmp(utc, text) > 0;
}

/* LAGEOS-1 and lageos1 are one target, as are 08820 and 8820. */
static int is_same_target(const char *one, const char *other) {
    for (one += strspn(one, "0"), other += strspn(other, "0");; one++, other++) {
        one += strspn(one, " -_.");
        other += strspn(other, " -_.");
        if (!*one || tolower((unsigned char)*one) != tolower((unsigned char)*other)) return !*one && !*other;
    }
}

int main(int argc, char **argv) {
    int yes = 1;
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_SUB);
    zmq_setsockopt(socket, ZMQ_CONFLATE, &yes, sizeof yes); /* only the newest message matters */
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
    if (zmq_connect(socket, argc > 1 ? argv[1] : "tcp://127.0.0.1:5556")) {
        perror("connect");
        return 1;
    }
    double last_pass = NAN;
    zmq_msg_t part;
    zmq_msg_init(&part);
    while (zmq_msg_recv(&part, socket, 0) >= 0) {
        cJSON *message = cJSON_ParseWithLength(zmq_msg_data(&part), zmq_msg_size(&part));
        cJSON *offset = cJSON_GetObjectItem(message, "offset_arcsec");
        cJSON *axis1 = cJSON_GetObjectItem(offset, "axis1"), *axis2 = cJSON_GetObjectItem(offset, "axis2");
        const char *target = cJSON_GetStringValue(cJSON_GetObjectItem(message, "target_id"));
        double pass = cJSON_GetNumberValue(cJSON_GetObjectItem(message, "pass_id"));
        if (cJSON_GetNumberValue(cJSON_GetObjectItem(message, "schema")) == 1
            && (argc < 3 || !target || is_same_target(target, argv[2]))) {
            if (cJSON_IsTrue(cJSON_GetObjectItem(message, "valid"))
                && is_ahead(cJSON_GetStringValue(cJSON_GetObjectItem(message, "expires")))
                && cJSON_IsNumber(axis1) && cJSON_IsNumber(axis2))
                set_total_offset(axis1->valuedouble, axis2->valuedouble);
            else if (islessgreater(pass, last_pass))
                set_total_offset(0, 0);
            /* Otherwise, and on silence, the mount keeps the offset that it has. */
            last_pass = isnan(pass) ? last_pass : pass;
        }
        cJSON_Delete(message);
    }
    return 0;
}
