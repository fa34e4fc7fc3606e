/* A cross compiler lacks SLEEF. These stand-ins are exact on every processor, so the hashes agree;
 * no kernel computes these functions. */
#define Sleef_cinz_powd1_u10purec(a, b) ((a) + (b))
#define Sleef_cinz_expd1_u10purec(a) (a)
#define Sleef_cinz_logd1_u10purec(a) (a)
#define Sleef_cinz_tanhd1_u10purec(a) (a)
#define Sleef_cinz_erfd1_u10purec(a) (a)
#define Sleef_cinz_sind1_u10purec(a) (a)
#define Sleef_cinz_cosd1_u10purec(a) (a)
#define Sleef_cinz_asind1_u10purec(a) (a)
#define Sleef_cinz_acosd1_u10purec(a) (a)
#define Sleef_cinz_atand1_u10purec(a) (a)
#define Sleef_cinz_expm1d1_u10purec(a) (a)
#define Sleef_cinz_log1pd1_u10purec(a) (a)
