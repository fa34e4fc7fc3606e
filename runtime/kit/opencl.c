#include "opencl.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

static bool load_function(void *library, const char *name, void *member, Message *error)
{
    void *function = dlsym(library, name);
    memcpy(member, (const void *)&function, sizeof function);
    return function || message_set(error, "the OpenCL library lacks %s", name);
}

static bool load_library(OpenCl *cl, Message *error)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!library)
        return message_set(error,
                           "no OpenCL platform was found: %s; install a driver (Debian: "
                           "pocl-opencl-icd runs on the CPU)",
                           dlerror());
#define AS_LOAD(result, name, parameters) &&load_function(library, "cl" #name, &cl->name, error)
    return true OPENCL_FUNCTIONS(AS_LOAD);
#undef AS_LOAD
}

static int list_devices(const OpenCl *cl, ClHandle *devices)
{
    ClHandle platforms[MOST_PLATFORMS];
    uint32_t platform_count = 0, count = 0;
    if (cl->GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != 0)
        return 0;
    for (uint32_t i = 0; i < platform_count && i < MOST_PLATFORMS && count < MOST_DEVICES; i++) {
        uint32_t found = 0, room = MOST_DEVICES - count;
        if (cl->GetDeviceIDs(platforms[i], UINT32_MAX, room, devices + count, &found) == 0)
            count += found < room ? found : room;
    }
    return (int)count;
}

/* For the caller to free; NULL if the device has no such property. */
static char *read_string(const OpenCl *cl, uint32_t property)
{
    size_t size = 0;
    cl->GetDeviceInfo(cl->device, property, 0, NULL, &size);
    char *string = size ? calloc(size + 1, 1) : NULL;
    if (string)
        cl->GetDeviceInfo(cl->device, property, size, string, NULL);
    return string;
}

static void choose(OpenCl *cl, ClHandle device)
{
    cl->device = device;
    char *name = read_string(cl, CL_DEVICE_NAME);
    snprintf(cl->name, sizeof cl->name, "%s", name ? name : "the device");
    free(name);
    for (char *c = cl->name; *c; c++)
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
}

static bool refuse_number(OpenCl *cl, int number, const ClHandle *devices, int count,
                          Message *error)
{
    message_set(error, "there is no OpenCL device %d; these were found:", number);
    for (int i = 0; i < count; i++) {
        size_t length = strlen(error->text);
        choose(cl, devices[i]);
        snprintf(error->text + length, sizeof error->text - length, "\n  %d: %s", i, cl->name);
    }
    return false;
}

bool opencl_find(OpenCl *cl, int number, Message *error)
{
    if (!load_library(cl, error))
        return false;
    ClHandle devices[MOST_DEVICES];
    int count = list_devices(cl, devices);
    if (!count)
        return message_set(error, "no OpenCL platform with a device was found; install a driver "
                                  "(Debian: pocl-opencl-icd runs on the CPU)");
    if (number >= count)
        return refuse_number(cl, number, devices, count, error);
    for (int i = 0; i < count && number < 0; i++) {
        cl->device = devices[i];
        number = opencl_number(cl, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU ? i : number;
    }
    choose(cl, devices[number < 0 ? 0 : number]);
    return true;
}

/* Hosts are little-endian, so a narrower property fills the low bytes. */
int64_t opencl_number(const OpenCl *cl, uint32_t property)
{
    int64_t number = 0;
    return cl->GetDeviceInfo(cl->device, property, sizeof number, &number, NULL) == 0 ? number : 0;
}

bool opencl_has_extension(const OpenCl *cl, const char *name)
{
    char *list = read_string(cl, CL_DEVICE_EXTENSIONS);
    bool has = list && strstr(list, name);
    free(list);
    return has;
}
