<script lang="ts">
  import { shortCommit } from '../../format';
  import { href, toSource, toTenant } from '../../links';
  import Ask from '../../parts/Ask.svelte';
  import Card from '../../parts/Card.svelte';
  import Fact from '../../parts/Fact.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Status from '../../parts/Status.svelte';
  import Table from '../../parts/Table.svelte';
  import Time from '../../parts/Time.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import { readSource, syncSource } from './calls';
  import Objects from './Objects.svelte';

  /** With no tenant, the source is the fleet's. */
  const { tenant, name }: { tenant?: string; name: string } = $props();

  const source = new Resource(() => readSource(tenant, name));
</script>

<Heading
  title={name}
  above={[
    tenant ? [tenant, toTenant(tenant)] : ['Catalog', href(['catalog'])],
    ['Sources', toSource(tenant)],
  ]}
>
  {#snippet badges()}{#if source.value}<Status state={source.value.state} />{/if}{/snippet}
  {#if source.value && session.may(tenant ? 'deployer' : 'admin', tenant)}
    <Ask
      label="Sync now"
      verb="Sync"
      act={(field) => syncSource(tenant, name, Boolean(field('force')))}
    >
      <p>The hub applies the branch’s newest commit, and does not wait for the next poll.</p>
      <label class="flex gap-2">
        <input type="checkbox" name="force" />Also undo the edits that were forced past Git
      </label>
    </Ask>
  {/if}
</Heading>

<Loaded resource={source}>
  {#snippet children(it)}
    {#if it.state !== 'synced' && it.message}<Notice tone={tone(it.state)}>
        {it.message}
      </Notice>{/if}
    <dl class="card flex flex-wrap gap-x-12 gap-y-4 p-4">
      <Fact label="Repository">{it.url}</Fact>
      <Fact label="Branch">{it.branch ?? 'its default'}</Fact>
      <Fact label="Path">{it.path || '/'}</Fact>
      <Fact label="Commit">
        <code title={it.commit}>{it.commit ? shortCommit(it.commit) : '–'}</code>
      </Fact>
      <Fact label="Read"><Time at={it.syncedAt} /></Fact>
      <Fact label="Polled">every {it.interval}</Fact>
      <Fact label="Prunes">{it.prune ? 'Yes' : 'No'}</Fact>
    </dl>
    {#if it.problems.length}
      <Card title="Problems">
        <Table columns={['File', 'Problem']}>
          {#each it.problems as { file, line, detail }, index (index)}
            <tr>
              <td><code>{file}{line ? `:${line}` : ''}</code></td>
              <Remark text={detail} />
            </tr>
          {/each}
        </Table>
      </Card>
    {/if}
    <Objects source={it} />
  {/snippet}
</Loaded>
