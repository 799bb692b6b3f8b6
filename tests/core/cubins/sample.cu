// The source of the cubins beside it, which has one of everything that a cubin can hold. NVRTC 13.0
// compiled sm_90 and sm_120, and NVRTC 11.8 with -rdc=true the relocatable one.
// The fatbins hold `twice` alone, for sm_90 and as PTX for compute_75, by nvcc 13.0 with
// --no-compress and with -G.
__device__ float big[1<<22]; __device__ int init[4]={1,2,3,4}; __device__ int *ptr=init; __constant__ float k[16]={1,2}; __managed__ int man;
__device__ __noinline__ int f(int x){int l[100]; for(int i=0;i<100;i++) l[i]=x*i; return x>1? l[x%100]+f(x-1):1;}
__device__ int (*fp)(int)=f;
extern "C" __global__ void a(int *p){__shared__ int s[9000]; extern __shared__ int d[]; s[*p]=1; d[1]=2; __syncthreads(); *p=s[p[1]]+big[*p]+ptr[*p]+k[*p]+fp(*p)+man; printf("%d",*p); switch(*p){case 1:p[4]=1;break;case 2:p[7]=3;break;case 9:p[9]=sinf(p[3]);}}
extern "C" __global__ void twice(int *p){*p*=2;}
