<script lang="ts">
  import { api, ok } from '../api/client';
  import { leaveForProvider } from '../api/oidc';
  import logo from '../logo.svg';
  import Field from '../parts/Field.svelte';
  import Notice from '../parts/Notice.svelte';
  import { Action, Resource } from '../state/resource.svelte';
  import { session } from '../state/session.svelte';

  const options = new Resource(() => ok(api.GET('/auth/oidc')), 'once');
  const provider = $derived(options.value?.authorizationUrl);
  const action = new Action();
  const problem = $derived(action.failure?.message || session.notice || options.failure?.message);

  function submit(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const token = String(new FormData(event.currentTarget).get('key')).trim();
    void action.run(() => session.begin({ token }));
  }
</script>

<svelte:head><title>Sign in · NomadPaaS</title></svelte:head>

<main class="mx-auto mt-[16vh] grid max-w-sm gap-6 px-4">
  <h1 class="grid justify-items-center gap-4 text-xl font-semibold tracking-tight">
    <img src={logo} alt="" class="size-11" />Sign in to NomadPaaS
  </h1>
  <form class="card grid gap-4 p-6" onsubmit={submit}>
    {#if problem}<Notice>{problem}</Notice>{/if}
    {#if provider}
      <button
        type="button"
        class="button primary"
        onclick={() => action.run(() => leaveForProvider(provider))}
      >
        Continue with single sign-on
      </button>
      <p class="text-center text-xs text-muted">or</p>
    {/if}
    <Field
      label="API key"
      name="key"
      type="password"
      required
      autofocus
      hint="The first one is in admin.key, in the hub's data folder."
    />
    <button class={['button', !provider && 'primary']} disabled={action.busy}>Sign in</button>
  </form>
</main>
